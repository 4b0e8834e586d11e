format: kernelproof-contract
version: 1
title: RMSNorm
description: >-
  Divides each row by its root mean square, and scales it by a weight. `eps` is added to the mean
  square, inside the root, and may be 0.
axes:
  tokens: Rows. For a norm of each attention head, tokens times heads.
  hidden: Elements in a row.
performs: {operation: rms_norm}
inputs:
  x: {shape: [tokens, hidden]}
  weight: {shape: [hidden], static: true}
  eps: {static: true}
outputs:
  y: {shape: [tokens, hidden]}
tolerances:
  bf16: {relative: 0.02, absolute: 0.005}
  fp16: {relative: 0.003, absolute: 0.001}
  fp32: {relative: 0.00001, absolute: 0.00001}
bytes: (2 * tokens + 1) * hidden * element_bytes
flops: 4 * tokens * hidden
tests:
  - {tokens: 3, hidden: 1000}
  - {tokens: 129, hidden: 264}
cases:
  # Llama-3.1-8B
  - {tokens: 1, hidden: 4096}
  - {tokens: 64, hidden: 4096}
  - {tokens: 256, hidden: 4096}
  - {tokens: 8192, hidden: 4096}
  # Qwen3-30B-A3B
  - {tokens: 1, hidden: 2048}
  - {tokens: 64, hidden: 2048}
  - {tokens: 8192, hidden: 2048}
  # Its norms of 4 key heads and 32 query heads, and the latter at 2,048 tokens
  - {tokens: 4, hidden: 128}
  - {tokens: 32, hidden: 128}
  - {tokens: 256, hidden: 128}
  - {tokens: 2048, hidden: 128}
  - {tokens: 32768, hidden: 128}
  - {tokens: 65536, hidden: 128}
  - {tokens: 262144, hidden: 128}
  # More of Llama-3.1-8B
  - {tokens: 8, hidden: 4096, modes: [graph]}
  # More of Qwen3-30B-A3B
  - {tokens: 1024, hidden: 128, modes: [graph]}
  - {tokens: 8192, hidden: 128, modes: [graph]}
  - {tokens: 8, hidden: 2048, modes: [graph]}
  - {tokens: 256, hidden: 2048, modes: [graph]}
  # Qwen3-32B-FP8
  - {tokens: 8, hidden: 128, modes: [graph]}
  - {tokens: 64, hidden: 128, modes: [graph]}
  - {tokens: 512, hidden: 128, modes: [graph]}
  - {tokens: 4096, hidden: 128, modes: [graph]}
  - {tokens: 16384, hidden: 128, modes: [graph]}
  - {tokens: 524288, hidden: 128, modes: [graph]}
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
  - {tokens: 1, hidden: 1536, modes: [graph]}
  - {tokens: 8, hidden: 1536, modes: [graph]}
  - {tokens: 64, hidden: 1536, modes: [graph]}
  - {tokens: 256, hidden: 1536, modes: [graph]}
  - {tokens: 8192, hidden: 1536, modes: [graph]}
  - {tokens: 1, hidden: 512, modes: [graph]}
  - {tokens: 8, hidden: 512, modes: [graph]}
  - {tokens: 64, hidden: 512, modes: [graph]}
  - {tokens: 256, hidden: 512, modes: [graph]}
  - {tokens: 8192, hidden: 512, modes: [graph]}
  - {tokens: 1, hidden: 7168, modes: [graph]}
  - {tokens: 8, hidden: 7168, modes: [graph]}
  - {tokens: 64, hidden: 7168, modes: [graph]}
  - {tokens: 256, hidden: 7168, modes: [graph]}
  - {tokens: 8192, hidden: 7168, modes: [graph]}
families: [rmsnorm, normalization]
names:
  - "*rmsnorm-h[0-9]*"
  - "*-rms-norm"
  - "*-rmsnorm"
  - "*-rms-layernorm"
  - "!*fused*"
  - "!*gemma*"
adapters:
  pytorch:
    library: pytorch
    title: F.rms_norm
    calls: torch.nn.functional.rms_norm
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  flashinfer:
    library: flashinfer
    title: FlashInfer rmsnorm
    calls: flashinfer.norm.rmsnorm
    supports: dtype != 'fp32'
  liger:
    library: liger
    title: Liger rms_norm
    calls: liger_kernel.transformers.functional.liger_rms_norm
    supports: hidden <= 65536
  fla:
    library: fla
    title: FLA rms_norm
    calls: fla.modules.norm.layernorm.rms_norm
    supports: hidden <= 16384 or (hidden <= 32768 and dtype != 'fp32')
  flaggems:
    library: flaggems
    title: FlagGems rms_norm
    calls: flag_gems.rms_norm
  tilegym:
    library: tilegym
    title: TileGym rms_norm
    calls: tilegym.ops.ops.rms_norm
  kernelproof:
    library: kernelproof
    title: Triton, one program for each row
    calls: triton.jit
    supports: hidden <= 65536
  vllm:
    library: vllm
    title: vLLM rms_norm
    calls: vllm._C.rms_norm
  quack:
    library: quack
    title: QuACK rmsnorm
    calls: quack.rmsnorm
  liger_cute:
    library: liger
    title: Liger rms_norm, CuTe DSL
    calls: liger_kernel.functional.rms_norm
    language: cute_dsl
    supports: hidden % 8 == 0 and hidden <= 32768
  tilegym_cached:
    library: tilegym
    title: TileGym rms_norm, one block for each row
    calls: tilegym.ops.ops.rms_norm
    supports: hidden <= 16384
