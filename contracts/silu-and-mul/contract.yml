format: kernelproof-contract
version: 1
title: SiLU and multiply
description: The SwiGLU activation. It multiplies the SiLU of each row's first half by its second half.
axes:
  tokens: Rows.
  intermediate: Elements in a row of the output.
performs: {operation: gated_silu}
inputs:
  x: {shape: [tokens, 2 * intermediate]}
outputs:
  y: {shape: [tokens, intermediate]}
tolerances:
  bf16: {relative: 0.025, absolute: 0.001}
  fp16: {relative: 0.003, absolute: 0.001}
  fp32: {relative: 0.00002, absolute: 0.00001}
bytes: 3 * tokens * intermediate * element_bytes
flops: 5 * tokens * intermediate
tests:
  - {tokens: 3, intermediate: 1000}
  - {tokens: 129, intermediate: 264}
cases:
  # Llama-3.1-8B
  - {tokens: 1, intermediate: 14336}
  - {tokens: 64, intermediate: 14336}
  - {tokens: 8192, intermediate: 14336}
  # Qwen3-30B-A3B, with a row for each of a token's 8 experts
  - {tokens: 8, intermediate: 768}
  - {tokens: 512, intermediate: 768}
  - {tokens: 65536, intermediate: 768}
  # More of Llama-3.1-8B
  - {tokens: 8, intermediate: 14336, modes: [graph]}
  - {tokens: 256, intermediate: 14336, modes: [graph]}
  # Qwen3-32B-FP8
  - {tokens: 1, intermediate: 25600, modes: [graph]}
  - {tokens: 8, intermediate: 25600, modes: [graph]}
  - {tokens: 64, intermediate: 25600, modes: [graph]}
  - {tokens: 256, intermediate: 25600, modes: [graph]}
  - {tokens: 8192, intermediate: 25600, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs
  - {tokens: 1, intermediate: 7168, modes: [graph]}
  - {tokens: 8, intermediate: 7168, modes: [graph]}
  - {tokens: 64, intermediate: 7168, modes: [graph]}
  - {tokens: 256, intermediate: 7168, modes: [graph]}
  - {tokens: 8192, intermediate: 7168, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs
  - {tokens: 1, intermediate: 2304, modes: [graph]}
  - {tokens: 8, intermediate: 2304, modes: [graph]}
  - {tokens: 64, intermediate: 2304, modes: [graph]}
  - {tokens: 256, intermediate: 2304, modes: [graph]}
  - {tokens: 8192, intermediate: 2304, modes: [graph]}
  - {tokens: 1, intermediate: 256, modes: [graph]}
  - {tokens: 8, intermediate: 256, modes: [graph]}
  - {tokens: 64, intermediate: 256, modes: [graph]}
  - {tokens: 256, intermediate: 256, modes: [graph]}
  - {tokens: 8192, intermediate: 256, modes: [graph]}
families: [activation]
names:
  - "*-silu-and-mul"
  - "*liger-swiglu"
  - "*-swiglu-fg"
adapters:
  pytorch:
    library: pytorch
    title: F.silu and mul
    calls: torch.nn.functional.silu
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  flashinfer:
    library: flashinfer
    title: FlashInfer silu_and_mul
    calls: flashinfer.activation.silu_and_mul
    supports: dtype != 'fp32' and intermediate % 4 == 0
  liger:
    library: liger
    title: Liger fused gate-up SiLU
    calls: liger_kernel.ops.LigerFusedGateUpSiLUMulFunction
    supports: intermediate <= 65536
  fla:
    library: fla
    title: FLA swiglu
    calls: fla.modules.activations.swiglu
  flaggems:
    library: flaggems
    title: FlagGems silu_and_mul
    calls: flag_gems.silu_and_mul
  tilegym:
    library: tilegym
    title: TileGym silu_and_mul
    calls: tilegym.ops.ops.silu_and_mul
  vllm:
    library: vllm
    title: vLLM silu_and_mul
    calls: vllm._C.silu_and_mul
  sglang:
    library: sglang
    title: SGLang silu_and_mul
    calls: sglang.kernels.ops.activation.activation.silu_and_mul
    supports: intermediate % 8 == 0
