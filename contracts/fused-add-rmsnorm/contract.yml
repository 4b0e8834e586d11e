format: kernelproof-contract
version: 1
title: Fused add and RMSNorm
description: >-
  Adds a layer's output to the residual stream, and returns the sum's RMSNorm and the sum. `eps` is
  added to the mean square, inside the root, and may be 0.
axes:
  tokens: Rows.
  hidden: Elements in a row.
performs: {operation: residual_rms_norm}
inputs:
  x: {shape: [tokens, hidden], overwritten: true}
  residual: {shape: [tokens, hidden], overwritten: true}
  weight: {shape: [hidden], static: true}
  eps: {static: true}
outputs:
  y: {shape: [tokens, hidden]}
  total: {shape: [tokens, hidden]}
# A library may round the sum, the normalised row and the result.
tolerances:
  bf16: {relative: 0.025, absolute: 0.005}
  fp16: {relative: 0.003, absolute: 0.001}
  fp32: {relative: 0.00001, absolute: 0.00001}
bytes: (4 * tokens + 1) * hidden * element_bytes
flops: 5 * tokens * hidden
tests:
  - {tokens: 3, hidden: 1000}
  - {tokens: 129, hidden: 264}
cases:
  # Llama-3.1-8B
  - {tokens: 1, hidden: 4096}
  - {tokens: 64, hidden: 4096}
  - {tokens: 8192, hidden: 4096}
  # Qwen3-30B-A3B
  - {tokens: 1, hidden: 2048}
  - {tokens: 64, hidden: 2048}
  - {tokens: 8192, hidden: 2048}
  # More of Llama-3.1-8B
  - {tokens: 8, hidden: 4096, modes: [graph]}
  - {tokens: 256, hidden: 4096, modes: [graph]}
  # More of Qwen3-30B-A3B
  - {tokens: 8, hidden: 2048, modes: [graph]}
  - {tokens: 256, hidden: 2048, modes: [graph]}
  # Qwen3-32B-FP8
  - {tokens: 1, hidden: 5120, modes: [graph]}
  - {tokens: 8, hidden: 5120, modes: [graph]}
  - {tokens: 64, hidden: 5120, modes: [graph]}
  - {tokens: 256, hidden: 5120, modes: [graph]}
  - {tokens: 8192, hidden: 5120, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs
  - {tokens: 1, hidden: 8192, modes: [graph]}
  - {tokens: 8, hidden: 8192, modes: [graph]}
  - {tokens: 64, hidden: 8192, modes: [graph]}
  - {tokens: 256, hidden: 8192, modes: [graph]}
  - {tokens: 8192, hidden: 8192, modes: [graph]}
  # gpt-oss-120b
  - {tokens: 1, hidden: 2880, modes: [graph]}
  - {tokens: 8, hidden: 2880, modes: [graph]}
  - {tokens: 64, hidden: 2880, modes: [graph]}
  - {tokens: 256, hidden: 2880, modes: [graph]}
  - {tokens: 8192, hidden: 2880, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs
  - {tokens: 1, hidden: 7168, modes: [graph]}
  - {tokens: 8, hidden: 7168, modes: [graph]}
  - {tokens: 64, hidden: 7168, modes: [graph]}
  - {tokens: 256, hidden: 7168, modes: [graph]}
  - {tokens: 8192, hidden: 7168, modes: [graph]}
families: [rmsnorm, normalization]
names:
  - "*fused-add-rmsnorm-h[0-9]*"
  - "*fused-add-rms-norm"
  - "*-norm-fused-add-rmsnorm"
adapters:
  pytorch:
    library: pytorch
    title: add and F.rms_norm
    calls: torch.nn.functional.rms_norm
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  flashinfer:
    library: flashinfer
    title: FlashInfer fused_add_rmsnorm
    calls: flashinfer.norm.fused_add_rmsnorm
    supports: dtype != 'fp32'
  liger:
    library: liger
    title: Liger fused_add_rms_norm
    calls: liger_kernel.transformers.functional.liger_fused_add_rms_norm
    lineage: liger:fused_add_rms_norm:liger_fused_add_rms_norm
    supports: hidden <= 65536
  fla:
    library: fla
    title: FLA rms_norm
    calls: fla.modules.norm.layernorm.rms_norm
    supports: hidden <= 16384 or (hidden <= 32768 and dtype != 'fp32')
  flaggems:
    library: flaggems
    title: FlagGems fused_add_rms_norm
    calls: flag_gems.fused_add_rms_norm
  vllm:
    library: vllm
    title: vLLM fused_add_rms_norm
    calls: vllm._C.fused_add_rms_norm
  quack:
    library: quack
    title: QuACK rmsnorm
    calls: quack.rmsnorm
  liger_cute:
    library: liger
    title: Liger fused_add_rms_norm, CuTe DSL
    calls: liger_kernel.functional.fused_add_rms_norm
    language: cute_dsl
    supports: hidden % 8 == 0 and hidden <= 8192
