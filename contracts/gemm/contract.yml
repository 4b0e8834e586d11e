format: kernelproof-contract
version: 1
title: Matrix product
description: A linear layer with no bias. It multiplies activations by a transposed weight.
axes:
  m: Rows of activations, one for each token.
  n: Output features.
  k: Input features.
performs: {operation: linear, axes: {m: tokens, n: outputs, k: inputs}}
inputs:
  x: {shape: [m, k]}
  weight: {shape: [n, k], static: true}
outputs:
  y: {shape: [m, n]}
# A kernel that splits k may round its partial sums, as PyTorch lets cuBLAS do.
tolerances:
  bf16: {relative: 0.02, absolute: 0.07}
  fp16: {relative: 0.003, absolute: 0.009}
  fp32: {relative: 0.0001, absolute: 0.0001}
bytes: (m * k + n * k + m * n) * element_bytes
flops: 2 * m * n * k
tf32: true
tests:
  - {m: 3, n: 264, k: 1000}
  - {m: 129, n: 1000, k: 264}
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
  # Llama-3.1-8B: LM head
  - {m: 1, n: 128256, k: 4096}
  - {m: 64, n: 128256, k: 4096}
  # Qwen3-30B-A3B: fused QKV
  - {m: 1, n: 5120, k: 2048}
  - {m: 64, n: 5120, k: 2048}
  - {m: 8192, n: 5120, k: 2048}
  # Qwen3-30B-A3B: attention output
  - {m: 1, n: 2048, k: 4096}
  - {m: 64, n: 2048, k: 4096}
  - {m: 8192, n: 2048, k: 4096}
  # Qwen3-30B-A3B: router
  - {m: 1, n: 128, k: 2048}
  - {m: 64, n: 128, k: 2048}
  - {m: 8192, n: 128, k: 2048}
  # Qwen3-30B-A3B: LM head
  - {m: 1, n: 151936, k: 2048}
  - {m: 64, n: 151936, k: 2048}
  # Llama-3.1-8B, at batches of 8 and 256
  - {m: 8, n: 6144, k: 4096, modes: [graph]}
  - {m: 256, n: 6144, k: 4096, modes: [graph]}
  - {m: 8, n: 4096, k: 4096, modes: [graph]}
  - {m: 256, n: 4096, k: 4096, modes: [graph]}
  - {m: 8, n: 28672, k: 4096, modes: [graph]}
  - {m: 256, n: 28672, k: 4096, modes: [graph]}
  - {m: 8, n: 4096, k: 14336, modes: [graph]}
  - {m: 256, n: 4096, k: 14336, modes: [graph]}
  - {m: 8, n: 128256, k: 4096, modes: [graph]}
  - {m: 256, n: 128256, k: 4096, modes: [graph]}
  # Qwen3-30B-A3B, at batches of 8 and 256
  - {m: 8, n: 5120, k: 2048, modes: [graph]}
  - {m: 256, n: 5120, k: 2048, modes: [graph]}
  - {m: 8, n: 2048, k: 4096, modes: [graph]}
  - {m: 256, n: 2048, k: 4096, modes: [graph]}
  - {m: 8, n: 128, k: 2048, modes: [graph]}
  - {m: 256, n: 128, k: 2048, modes: [graph]}
  - {m: 8, n: 151936, k: 2048, modes: [graph]}
  - {m: 256, n: 151936, k: 2048, modes: [graph]}
  # Qwen3-32B-FP8: LM head
  - {m: 1, n: 151936, k: 5120, modes: [graph]}
  - {m: 8, n: 151936, k: 5120, modes: [graph]}
  - {m: 64, n: 151936, k: 5120, modes: [graph]}
  - {m: 256, n: 151936, k: 5120, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs: fused QKV
  - {m: 1, n: 2560, k: 8192, modes: [graph]}
  - {m: 8, n: 2560, k: 8192, modes: [graph]}
  - {m: 64, n: 2560, k: 8192, modes: [graph]}
  - {m: 256, n: 2560, k: 8192, modes: [graph]}
  - {m: 8192, n: 2560, k: 8192, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs: attention output
  - {m: 1, n: 8192, k: 2048, modes: [graph]}
  - {m: 8, n: 8192, k: 2048, modes: [graph]}
  - {m: 64, n: 8192, k: 2048, modes: [graph]}
  - {m: 256, n: 8192, k: 2048, modes: [graph]}
  - {m: 8192, n: 8192, k: 2048, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs: fused gate and up
  - {m: 1, n: 14336, k: 8192, modes: [graph]}
  - {m: 8, n: 14336, k: 8192, modes: [graph]}
  - {m: 64, n: 14336, k: 8192, modes: [graph]}
  - {m: 256, n: 14336, k: 8192, modes: [graph]}
  - {m: 8192, n: 14336, k: 8192, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs: down
  - {m: 1, n: 8192, k: 7168, modes: [graph]}
  - {m: 8, n: 8192, k: 7168, modes: [graph]}
  - {m: 64, n: 8192, k: 7168, modes: [graph]}
  - {m: 256, n: 8192, k: 7168, modes: [graph]}
  - {m: 8192, n: 8192, k: 7168, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs: LM head
  - {m: 1, n: 32064, k: 8192, modes: [graph]}
  - {m: 8, n: 32064, k: 8192, modes: [graph]}
  - {m: 64, n: 32064, k: 8192, modes: [graph]}
  - {m: 256, n: 32064, k: 8192, modes: [graph]}
  # gpt-oss-120b: fused QKV
  - {m: 1, n: 5120, k: 2880, modes: [graph]}
  - {m: 8, n: 5120, k: 2880, modes: [graph]}
  - {m: 64, n: 5120, k: 2880, modes: [graph]}
  - {m: 256, n: 5120, k: 2880, modes: [graph]}
  - {m: 8192, n: 5120, k: 2880, modes: [graph]}
  # gpt-oss-120b: attention output
  - {m: 1, n: 2880, k: 4096, modes: [graph]}
  - {m: 8, n: 2880, k: 4096, modes: [graph]}
  - {m: 64, n: 2880, k: 4096, modes: [graph]}
  - {m: 256, n: 2880, k: 4096, modes: [graph]}
  - {m: 8192, n: 2880, k: 4096, modes: [graph]}
  # gpt-oss-120b: router
  - {m: 1, n: 128, k: 2880, modes: [graph]}
  - {m: 8, n: 128, k: 2880, modes: [graph]}
  - {m: 64, n: 128, k: 2880, modes: [graph]}
  - {m: 256, n: 128, k: 2880, modes: [graph]}
  - {m: 8192, n: 128, k: 2880, modes: [graph]}
  # gpt-oss-120b: LM head
  - {m: 1, n: 201088, k: 2880, modes: [graph]}
  - {m: 8, n: 201088, k: 2880, modes: [graph]}
  - {m: 64, n: 201088, k: 2880, modes: [graph]}
  - {m: 256, n: 201088, k: 2880, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: router
  - {m: 1, n: 256, k: 7168, modes: [graph]}
  - {m: 8, n: 256, k: 7168, modes: [graph]}
  - {m: 64, n: 256, k: 7168, modes: [graph]}
  - {m: 256, n: 256, k: 7168, modes: [graph]}
  - {m: 8192, n: 256, k: 7168, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: LM head
  - {m: 1, n: 16160, k: 7168, modes: [graph]}
  - {m: 8, n: 16160, k: 7168, modes: [graph]}
  - {m: 64, n: 16160, k: 7168, modes: [graph]}
  - {m: 256, n: 16160, k: 7168, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: queries to the latent, in decode
  - {m: 1, n: 8192, k: 128, modes: [graph]}
  - {m: 8, n: 8192, k: 128, modes: [graph]}
  - {m: 64, n: 8192, k: 128, modes: [graph]}
  - {m: 256, n: 8192, k: 128, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: values from the latent, in decode
  - {m: 1, n: 2048, k: 512, modes: [graph]}
  - {m: 8, n: 2048, k: 512, modes: [graph]}
  - {m: 64, n: 2048, k: 512, modes: [graph]}
  - {m: 256, n: 2048, k: 512, modes: [graph]}
families: [gemm]
names:
  - "*gemm-n[0-9]*"
  - "*-matmul"
  - "*-matmul-v[0-9]"
  - "*-base-mm-bf16"
  - "!*fp[48]*"
reported:
  table: gemm_perf
  format: bfloat16
  adapted: {torch.nn.functional.linear: pytorch, sglang_torch_linear: pytorch}
  differences:
    - Up to six layers run in turn in a replayed CUDA graph, so small tensors may stay in the L2 cache.
    - Times in fp8, fp8_block and nvfp4 include quantizing the activations.
    - vLLM's fp8_block is timed without a graph, so its times include Python's overhead.
adapters:
  pytorch:
    library: pytorch
    title: F.linear
    calls: torch.nn.functional.linear
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile, with coordinate descent tuning
    calls: torch.compile
  tilegym:
    library: tilegym
    title: TileGym matmul, persistent
    calls: tilegym.ops.ops.matmul
    # It would round float32 to TF32.
    supports: dtype != 'fp32'
  kernelproof:
    library: kernelproof
    title: Triton, with tiles sized to the problem
    calls: triton.jit
    supports: dtype != 'fp32'
  max_autotune:
    library: torch-compile
    title: torch.compile, with max-autotune
    calls: torch.compile
  flaggems:
    library: flaggems
    title: FlagGems mm
    calls: flag_gems.mm
  quack:
    library: quack
    title: QuACK gemm
    calls: quack.gemm_interface.gemm
    supports: dtype != 'fp32' and n % 8 == 0 and k % 8 == 0
