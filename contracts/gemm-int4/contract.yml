format: kernelproof-contract
version: 1
title: INT4 matrix product
description: >-
  A linear layer on 16-bit activations and symmetric 4-bit weights, packed as compressed-tensors packs
  them. Each int32 holds eight neighbours in a row, the first in its lowest bits, each as its value
  plus 8. A scale multiplies each `group` of neighbours, and may be 0 or negative. `setup` may reorder
  the weight, but keeps it in 4 bits.
axes:
  m: Rows of activations, one for each token.
  n: Output features.
  k: Input features.
  group: {meaning: Input features that share a scale., default: 128}
performs: {operation: linear_int4, axes: {m: tokens, n: outputs, k: inputs}}
inputs:
  x: {shape: [m, k]}
  weight: {shape: [n, k // 8], dtype: int32, static: true}
  scales: {shape: [n, k // group], static: true}
outputs:
  y: {shape: [m, n]}
# Kernels round each scaled weight, and may round partial sums.
tolerances:
  bf16: {relative: 0.02, absolute: 0.07}
  fp16: {relative: 0.003, absolute: 0.009}
bytes: n * k // 2 + (m * k + n * k // group + m * n) * element_bytes
flops: 2 * m * n * k
tf32: true
requires: [k % group == 0, group % 8 == 0]
tests:
  - {m: 3, n: 384, k: 1152}
  - {m: 17, n: 256, k: 384, group: 32}
  - {m: 129, n: 1152, k: 384}
cases:
  # Llama-3.1-8B: fused QKV
  - {m: 1, n: 6144, k: 4096}
  - {m: 8, n: 6144, k: 4096, modes: [graph]}
  - {m: 64, n: 6144, k: 4096}
  - {m: 256, n: 6144, k: 4096, modes: [graph]}
  - {m: 8192, n: 6144, k: 4096}
  # Llama-3.1-8B: attention output
  - {m: 1, n: 4096, k: 4096, modes: [graph]}
  - {m: 8, n: 4096, k: 4096, modes: [graph]}
  - {m: 64, n: 4096, k: 4096, modes: [graph]}
  - {m: 256, n: 4096, k: 4096, modes: [graph]}
  - {m: 8192, n: 4096, k: 4096, modes: [graph]}
  # Llama-3.1-8B: fused gate and up
  - {m: 1, n: 28672, k: 4096, modes: [graph]}
  - {m: 8, n: 28672, k: 4096, modes: [graph]}
  - {m: 64, n: 28672, k: 4096, modes: [graph]}
  - {m: 256, n: 28672, k: 4096, modes: [graph]}
  - {m: 8192, n: 28672, k: 4096, modes: [graph]}
  # Llama-3.1-8B: down
  - {m: 1, n: 4096, k: 14336, modes: [graph]}
  - {m: 8, n: 4096, k: 14336, modes: [graph]}
  - {m: 64, n: 4096, k: 14336, modes: [graph]}
  - {m: 256, n: 4096, k: 14336, modes: [graph]}
  - {m: 8192, n: 4096, k: 14336, modes: [graph]}
families: [gemm]
names:
  - "*-int4-*"
  - "*-w4a16*"
adapters:
  pytorch:
    library: pytorch
    title: Dequantize, then F.linear
    detour: unpacks the weights
    calls: torch.nn.functional.linear
    cpu: true
  pytorch_tinygemm:
    library: pytorch
    title: torch._weight_int4pack_mm
    calls: torch._weight_int4pack_mm
    supports: dtype == 'bf16' and n % 8 == 0 and k % 128 == 0 and group in (32, 64, 128, 256)
  vllm_marlin:
    library: vllm
    title: vLLM Marlin
    calls: torch.ops._C.marlin_gemm
    supports: n % 64 == 0 and k % 128 == 0 and group in (32, 64, 128) and group < k
  vllm_machete:
    library: vllm
    title: vLLM Machete
    calls: torch.ops._C.machete_mm
    supports: n % 128 == 0 and group in (64, 128)
  quack:
    library: quack
    title: QuACK gemm_w4a16
    calls: quack.gemm_w4.gemm_w4a16
    supports: dtype == 'bf16' and n % 128 == 0 and k % 64 == 0 and group in (32, 64, 128)
