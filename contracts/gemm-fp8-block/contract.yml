format: kernelproof-contract
version: 1
title: Block-scaled FP8 matrix product
description: >-
  A linear layer on e4m3 activations and weights, as in DeepSeek-V3 and Qwen3's FP8 checkpoints. Each
  128 by 128 block of the weight has a scale, and so do each 128 features of a token. `x_scale` has a
  column for each token, as servers' quantizers write it. A scale multiplies its block, may be 0, and
  need not be a power of two. The case's dtype is that of the output. `setup` may reorder the weight,
  but keeps it in 8 bits.
axes:
  m: Rows of activations, one for each token.
  n: Output features.
  k: Input features.
performs: {operation: linear_fp8_block, axes: {m: tokens, n: outputs, k: inputs}}
inputs:
  x: {shape: [m, k], dtype: float8_e4m3fn}
  weight: {shape: [n, k], dtype: float8_e4m3fn, static: true}
  x_scale: {shape: [k // 128, m], dtype: float32}
  weight_scale: {shape: [(n + 127) // 128, k // 128], dtype: float32, static: true}
outputs:
  y: {shape: [m, n]}
# Each block's sum is scaled in float32, so fast accumulation costs less than with one scale.
tolerances:
  bf16: {relative: 0.02, absolute: 0.07}
  fp16: {relative: 0.02, absolute: 0.07}
bytes: (m + n) * k + (m + (n + 127) // 128) * k // 32 + m * n * element_bytes
flops: 2 * m * n * k
tf32: true
requires: [n % 16 == 0, k % 128 == 0]
tests:
  - {m: 3, n: 320, k: 1152}
  - {m: 129, n: 1088, k: 384}
cases:
  # Qwen3-32B-FP8: fused QKV
  - {m: 1, n: 10240, k: 5120}
  - {m: 8, n: 10240, k: 5120, modes: [graph]}
  - {m: 64, n: 10240, k: 5120}
  - {m: 256, n: 10240, k: 5120, modes: [graph]}
  - {m: 8192, n: 10240, k: 5120}
  # Qwen3-32B-FP8: attention output
  - {m: 1, n: 5120, k: 8192, modes: [graph]}
  - {m: 8, n: 5120, k: 8192, modes: [graph]}
  - {m: 64, n: 5120, k: 8192, modes: [graph]}
  - {m: 256, n: 5120, k: 8192, modes: [graph]}
  - {m: 8192, n: 5120, k: 8192, modes: [graph]}
  # Qwen3-32B-FP8: fused gate and up
  - {m: 1, n: 51200, k: 5120, modes: [graph]}
  - {m: 8, n: 51200, k: 5120, modes: [graph]}
  - {m: 64, n: 51200, k: 5120, modes: [graph]}
  - {m: 256, n: 51200, k: 5120, modes: [graph]}
  - {m: 8192, n: 51200, k: 5120, modes: [graph]}
  # Qwen3-32B-FP8: down
  - {m: 1, n: 5120, k: 25600, modes: [graph]}
  - {m: 8, n: 5120, k: 25600, modes: [graph]}
  - {m: 64, n: 5120, k: 25600, modes: [graph]}
  - {m: 256, n: 5120, k: 25600, modes: [graph]}
  - {m: 8192, n: 5120, k: 25600, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: latent queries, keys and values
  - {m: 1, n: 2112, k: 7168, modes: [graph]}
  - {m: 8, n: 2112, k: 7168, modes: [graph]}
  - {m: 64, n: 2112, k: 7168, modes: [graph]}
  - {m: 256, n: 2112, k: 7168, modes: [graph]}
  - {m: 8192, n: 2112, k: 7168, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: queries
  - {m: 1, n: 3072, k: 1536, modes: [graph]}
  - {m: 8, n: 3072, k: 1536, modes: [graph]}
  - {m: 64, n: 3072, k: 1536, modes: [graph]}
  - {m: 256, n: 3072, k: 1536, modes: [graph]}
  - {m: 8192, n: 3072, k: 1536, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: keys and values, in prefill
  - {m: 8192, n: 4096, k: 512, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: attention output
  - {m: 1, n: 7168, k: 2048, modes: [graph]}
  - {m: 8, n: 7168, k: 2048, modes: [graph]}
  - {m: 64, n: 7168, k: 2048, modes: [graph]}
  - {m: 256, n: 7168, k: 2048, modes: [graph]}
  - {m: 8192, n: 7168, k: 2048, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: dense gate and up
  - {m: 1, n: 4608, k: 7168, modes: [graph]}
  - {m: 8, n: 4608, k: 7168, modes: [graph]}
  - {m: 64, n: 4608, k: 7168, modes: [graph]}
  - {m: 256, n: 4608, k: 7168, modes: [graph]}
  - {m: 8192, n: 4608, k: 7168, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: dense down
  - {m: 1, n: 7168, k: 2304, modes: [graph]}
  - {m: 8, n: 7168, k: 2304, modes: [graph]}
  - {m: 64, n: 7168, k: 2304, modes: [graph]}
  - {m: 256, n: 7168, k: 2304, modes: [graph]}
  - {m: 8192, n: 7168, k: 2304, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: shared expert's gate and up
  - {m: 1, n: 512, k: 7168, modes: [graph]}
  - {m: 8, n: 512, k: 7168, modes: [graph]}
  - {m: 64, n: 512, k: 7168, modes: [graph]}
  - {m: 256, n: 512, k: 7168, modes: [graph]}
  - {m: 8192, n: 512, k: 7168, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: shared expert's down
  - {m: 1, n: 7168, k: 256, modes: [graph]}
  - {m: 8, n: 7168, k: 256, modes: [graph]}
  - {m: 64, n: 7168, k: 256, modes: [graph]}
  - {m: 256, n: 7168, k: 256, modes: [graph]}
  - {m: 8192, n: 7168, k: 256, modes: [graph]}
families: [gemm]
names:
  - "*-block-fp8-matmul"
  - "*-base-gemm-fp8-nt-*"
  - "*-fp8-blockscale-gemm-*"
reported:
  table: gemm_perf
  format: fp8_block
  differences:
    - The activations arrive in bf16, and the time includes finding their scales and quantizing them.
    - Up to six layers run in turn in a replayed CUDA graph, so small tensors may stay in the L2 cache.
    - vLLM is timed without a graph, so its times include Python's overhead.
adapters:
  pytorch:
    library: pytorch
    title: Dequantize, then F.linear
    detour: unpacks the weights
    calls: torch.nn.functional.linear
    cpu: true
  pytorch_scaled_mm:
    library: pytorch
    title: F.scaled_mm
    calls: torch.nn.functional.scaled_mm
  deep_gemm:
    library: deep-gemm
    title: DeepGEMM fp8_gemm_nt
    calls: deep_gemm.fp8_gemm_nt
    supports: dtype == 'bf16'
  vllm:
    library: vllm
    title: vLLM cutlass_scaled_mm
    calls: torch.ops._C.cutlass_scaled_mm
  flashinfer:
    library: flashinfer
    title: FlashInfer fp8_blockscale_gemm_sm90
    calls: flashinfer.gemm.gemm_base.fp8_blockscale_gemm_sm90
    supports: dtype == 'bf16' and n % 64 == 0
  flaggems:
    library: flaggems
    title: FlagGems w8a8_block_fp8_matmul
    calls: flag_gems.w8a8_block_fp8_matmul
