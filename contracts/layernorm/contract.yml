format: kernelproof-contract
version: 1
title: LayerNorm
description: >-
  Gives each row a mean of 0 and a variance of 1, then scales it by a weight and adds a bias. `eps`
  is added to the variance, inside the root, and may be 0.
axes:
  tokens: Rows.
  hidden: Elements in a row.
performs: {operation: layer_norm}
inputs:
  x: {shape: [tokens, hidden]}
  weight: {shape: [hidden], static: true}
  bias: {shape: [hidden], static: true}
  eps: {static: true}
outputs:
  y: {shape: [tokens, hidden]}
# The bias can cancel a value that was already rounded, which leaves an absolute error.
tolerances:
  bf16: {relative: 0.02, absolute: 0.03}
  fp16: {relative: 0.003, absolute: 0.004}
  fp32: {relative: 0.00002, absolute: 0.00002}
bytes: (2 * tokens + 2) * hidden * element_bytes
flops: 7 * tokens * hidden
tests:
  - {tokens: 3, hidden: 1000}
  - {tokens: 129, hidden: 264}
cases:
  # The widths of Llama-3.1-8B and Qwen3-30B-A3B
  - {tokens: 1, hidden: 4096}
  - {tokens: 64, hidden: 4096}
  - {tokens: 8192, hidden: 4096}
  - {tokens: 8192, hidden: 2048}
families: [normalization]
names:
  - "*-layer-norm"
  - "*-layer-norm-legacy"
  - "*-norm-layernorm"
  - "*-unsloth-layernorm"
adapters:
  pytorch:
    library: pytorch
    title: F.layer_norm
    calls: torch.nn.functional.layer_norm
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  flashinfer:
    library: flashinfer
    title: FlashInfer layernorm
    calls: flashinfer.norm.layernorm
    supports: dtype == 'bf16'
  liger:
    library: liger
    title: Liger layer_norm
    calls: liger_kernel.transformers.functional.liger_layer_norm
    supports: hidden <= 65536
  fla:
    library: fla
    title: FLA layer_norm
    calls: fla.modules.norm.layernorm.layer_norm
    supports: hidden <= 16384 or (hidden <= 32768 and dtype != 'fp32')
  flaggems:
    library: flaggems
    title: FlagGems layer_norm
    calls: flag_gems.layer_norm
  tilegym:
    library: tilegym
    title: TileGym layer_norm
    calls: tilegym.ops.ops.layer_norm
  quack:
    library: quack
    title: QuACK layernorm_fwd
    calls: quack.rmsnorm.layernorm_fwd
  liger_cute:
    library: liger
    title: Liger layer_norm, CuTe DSL
    calls: liger_kernel.functional.layer_norm
    language: cute_dsl
    supports: hidden % 8 == 0 and hidden <= 8192
