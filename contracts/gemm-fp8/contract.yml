format: kernelproof-contract
version: 1
title: FP8 matrix product
description: >-
  A linear layer on e4m3 activations and weights. Each has one scale for the whole tensor, or with
  `scales: token` one for each row. The case's dtype is that of the output. A scale multiplies what it
  covers, and may be 0.
axes:
  m: Rows of activations, one for each token.
  n: Output features.
  k: Input features.
  scales:
    meaning: What one scale covers. With `token`, each output feature of the weight has its own too.
    choices: [tensor, token]
    default: tensor
    opt_in: true
performs: {operation: linear_fp8, axes: {m: tokens, n: outputs, k: inputs}}
inputs:
  x: {shape: [m, k], dtype: float8_e4m3fn}
  weight: {shape: [n, k], dtype: float8_e4m3fn, static: true}
  x_scale: {shape: [m if scales == 'token' else 1], dtype: float32}
  weight_scale: {shape: [n if scales == 'token' else 1], dtype: float32, static: true}
outputs:
  y: {shape: [m, n]}
# Hopper's fast accumulation keeps about 14 bits of a sum, which costs more than rounding the output.
tolerances:
  bf16: {relative: 0.05, absolute: 0.12}
  fp16: {relative: 0.05, absolute: 0.12}
bytes: m * k + n * k + m * n * element_bytes
flops: 2 * m * n * k
tf32: true
requires: [n % 16 == 0, k % 16 == 0]
tests:
  - {m: 3, n: 272, k: 1008}
  - {m: 67, n: 272, k: 1008, scales: token}
  - {m: 129, n: 1008, k: 272}
cases:
  # Llama-3.1-8B: fused QKV
  - {m: 1, n: 6144, k: 4096}
  - {m: 64, n: 6144, k: 4096}
  - {m: 8192, n: 6144, k: 4096}
  # Llama-3.1-8B: attention output
  - {m: 1, n: 4096, k: 4096}
  - {m: 64, n: 4096, k: 4096}
  - {m: 8192, n: 4096, k: 4096}
  # Llama-3.1-8B: fused gate and up
  - {m: 1, n: 28672, k: 4096}
  - {m: 64, n: 28672, k: 4096}
  - {m: 8192, n: 28672, k: 4096}
  # Llama-3.1-8B: down
  - {m: 1, n: 4096, k: 14336}
  - {m: 64, n: 4096, k: 14336}
  - {m: 8192, n: 4096, k: 14336}
  # Llama-3.1-8B, at batches of 8 and 256
  - {m: 8, n: 6144, k: 4096, modes: [graph]}
  - {m: 256, n: 6144, k: 4096, modes: [graph]}
  - {m: 8, n: 4096, k: 4096, modes: [graph]}
  - {m: 256, n: 4096, k: 4096, modes: [graph]}
  - {m: 8, n: 28672, k: 4096, modes: [graph]}
  - {m: 256, n: 28672, k: 4096, modes: [graph]}
  - {m: 8, n: 4096, k: 14336, modes: [graph]}
  - {m: 256, n: 4096, k: 14336, modes: [graph]}
  # Llama-3.1-8B, scaled by token: fused QKV
  - {m: 1, n: 6144, k: 4096, scales: token, modes: [graph]}
  - {m: 8, n: 6144, k: 4096, scales: token, modes: [graph]}
  - {m: 64, n: 6144, k: 4096, scales: token, modes: [graph]}
  - {m: 256, n: 6144, k: 4096, scales: token, modes: [graph]}
  - {m: 8192, n: 6144, k: 4096, scales: token, modes: [graph]}
  # Llama-3.1-8B, scaled by token: attention output
  - {m: 1, n: 4096, k: 4096, scales: token, modes: [graph]}
  - {m: 8, n: 4096, k: 4096, scales: token, modes: [graph]}
  - {m: 64, n: 4096, k: 4096, scales: token, modes: [graph]}
  - {m: 256, n: 4096, k: 4096, scales: token, modes: [graph]}
  - {m: 8192, n: 4096, k: 4096, scales: token, modes: [graph]}
  # Llama-3.1-8B, scaled by token: fused gate and up
  - {m: 1, n: 28672, k: 4096, scales: token, modes: [graph]}
  - {m: 8, n: 28672, k: 4096, scales: token, modes: [graph]}
  - {m: 64, n: 28672, k: 4096, scales: token, modes: [graph]}
  - {m: 256, n: 28672, k: 4096, scales: token, modes: [graph]}
  - {m: 8192, n: 28672, k: 4096, scales: token, modes: [graph]}
  # Llama-3.1-8B, scaled by token: down
  - {m: 1, n: 4096, k: 14336, scales: token, modes: [graph]}
  - {m: 8, n: 4096, k: 14336, scales: token, modes: [graph]}
  - {m: 64, n: 4096, k: 14336, scales: token, modes: [graph]}
  - {m: 256, n: 4096, k: 14336, scales: token, modes: [graph]}
  - {m: 8192, n: 4096, k: 14336, scales: token, modes: [graph]}
families: [gemm]
names:
  - "*-fp8-mm"
  - "*-base-mm-fp8"
  - "*-base-bmm-fp8"
reported:
  table: gemm_perf
  format: fp8
  differences:
    - The activations arrive in bf16, and the time includes finding their scales and quantizing them.
    - SGLang scales each token by itself, where these cases have one scale for the tensor.
    - Up to six layers run in turn in a replayed CUDA graph, so small tensors may stay in the L2 cache.
    - vLLM's fp8_block is timed without a graph, so its times include Python's overhead.
adapters:
  pytorch:
    library: pytorch
    title: torch._scaled_mm
    calls: torch._scaled_mm
    cpu: true
  pytorch_fast_accum:
    library: pytorch
    title: torch._scaled_mm, with fast accumulation
    calls: torch._scaled_mm
  flashinfer:
    library: flashinfer
    title: FlashInfer bmm_fp8
    calls: flashinfer.gemm.gemm_base.bmm_fp8
  flaggems:
    library: flaggems
    title: FlagGems cutlass_scaled_mm
    calls: flag_gems.cutlass_scaled_mm
  vllm:
    library: vllm
    title: vLLM cutlass_scaled_mm
    calls: torch.ops._C.cutlass_scaled_mm
  sglang_kernel:
    library: sglang-kernel
    title: sglang-kernel fp8_scaled_mm
    calls: sgl_kernel.fp8_scaled_mm
    supports: scales == 'token'
