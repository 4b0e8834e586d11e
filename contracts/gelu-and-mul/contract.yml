format: kernelproof-contract
version: 1
title: GELU and multiply
description: >-
  The GeGLU activation, as in Gemma. It multiplies the GELU of each row's first half by its second
  half. The GELU is the approximation by tanh.
axes:
  tokens: Rows.
  intermediate: Elements in a row of the output.
performs: {operation: gated_gelu}
inputs:
  x: {shape: [tokens, 2 * intermediate]}
outputs:
  y: {shape: [tokens, intermediate]}
# For a negative gate, 1 + tanh cancels, so a GPU's fast tanh leaves an absolute error.
tolerances:
  bf16: {relative: 0.025, absolute: 0.005}
  fp16: {relative: 0.003, absolute: 0.005}
  fp32: {relative: 0.00002, absolute: 0.00002}
bytes: 3 * tokens * intermediate * element_bytes
flops: 9 * tokens * intermediate
tests:
  - {tokens: 3, intermediate: 1000}
  - {tokens: 129, intermediate: 264}
cases:
  # Gemma-3-27B
  - {tokens: 1, intermediate: 21504}
  - {tokens: 64, intermediate: 21504}
  - {tokens: 8192, intermediate: 21504}
  - {tokens: 8, intermediate: 21504, modes: [graph]}
  - {tokens: 256, intermediate: 21504, modes: [graph]}
families: [activation]
names:
  - "*-gelu-tanh-and-mul"
  - "*liger-geglu"
adapters:
  pytorch:
    library: pytorch
    title: F.gelu and mul
    calls: torch.nn.functional.gelu
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  flashinfer:
    library: flashinfer
    title: FlashInfer gelu_tanh_and_mul
    calls: flashinfer.activation.gelu_tanh_and_mul
    supports: dtype != 'fp32' and intermediate % 8 == 0
  liger:
    library: liger
    title: Liger geglu
    calls: liger_kernel.transformers.functional.liger_geglu
    supports: intermediate <= 65536
  flaggems:
    library: flaggems
    title: FlagGems gelu_and_mul
    calls: flag_gems.gelu_and_mul
  vllm:
    library: vllm
    title: vLLM gelu_tanh_and_mul
    calls: vllm._C.gelu_tanh_and_mul
  sglang:
    library: sglang
    title: SGLang gelu_tanh_and_mul
    calls: sglang.kernels.ops.activation.activation.gelu_tanh_and_mul
    supports: intermediate % 8 == 0
