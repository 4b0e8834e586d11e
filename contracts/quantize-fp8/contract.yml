format: kernelproof-contract
version: 1
title: FP8 quantization
description: >-
  Finds the scales of activations, and rounds them to e4m3 for an FP8 matrix product. A scale is the
  largest magnitude that it covers over 448, and may be raised to 4.4e-6. `q` is `x` over its scale,
  rounded to the nearest value. `scale` has a row for each block of features, and a column for each
  token. A scale that covers all features or all tokens leaves one row or one column.
axes:
  tokens: Rows.
  hidden: Elements in a row.
  scales:
    meaning: What one scale covers. A block is 128 features of a token.
    choices: [token, tensor, block]
    default: token
    opt_in: true
performs: {operation: fp8_quantization}
inputs:
  x: {shape: [tokens, hidden]}
  scales: {static: true, when: scales != 'token'}
outputs:
  q: {shape: [tokens, hidden], dtype: float8_e4m3fn}
  scale:
    shape: [hidden // 128 if scales == 'block' else 1, 1 if scales == 'tensor' else tokens]
    dtype: float32
# Many answers are right, so `check` decides, and these only name the dtypes.
tolerances:
  bf16: {relative: 0, absolute: 0}
  fp16: {relative: 0, absolute: 0}
bytes: tokens * hidden * (element_bytes + 1)
flops: 2 * tokens * hidden
requires: [hidden % 16 == 0, scales != 'block' or hidden % 128 == 0]
tests:
  - {tokens: 67, hidden: 1008, scales: tensor}
  - {tokens: 67, hidden: 1152, scales: block}
  - {tokens: 3, hidden: 1008}
  - {tokens: 131, hidden: 272}
cases:
  # Llama-3.1-8B in FP8: hidden states
  - {tokens: 1, hidden: 4096}
  - {tokens: 8, hidden: 4096, modes: [graph]}
  - {tokens: 64, hidden: 4096}
  - {tokens: 256, hidden: 4096, modes: [graph]}
  - {tokens: 8192, hidden: 4096}
  # Llama-3.1-8B in FP8: the MLP's activation
  - {tokens: 1, hidden: 14336, modes: [graph]}
  - {tokens: 8, hidden: 14336, modes: [graph]}
  - {tokens: 64, hidden: 14336, modes: [graph]}
  - {tokens: 256, hidden: 14336, modes: [graph]}
  - {tokens: 8192, hidden: 14336, modes: [graph]}
  # Llama-3.1-8B in FP8, with one scale
  - {tokens: 1, hidden: 4096, scales: tensor, modes: [graph]}
  - {tokens: 64, hidden: 4096, scales: tensor, modes: [graph]}
  - {tokens: 8192, hidden: 4096, scales: tensor, modes: [graph]}
  # Qwen3-32B-FP8: hidden states
  - {tokens: 1, hidden: 5120, scales: block, modes: [graph]}
  - {tokens: 8, hidden: 5120, scales: block, modes: [graph]}
  - {tokens: 64, hidden: 5120, scales: block, modes: [graph]}
  - {tokens: 256, hidden: 5120, scales: block, modes: [graph]}
  - {tokens: 8192, hidden: 5120, scales: block, modes: [graph]}
  # Qwen3-32B-FP8: attention output
  - {tokens: 1, hidden: 8192, scales: block, modes: [graph]}
  - {tokens: 8, hidden: 8192, scales: block, modes: [graph]}
  - {tokens: 64, hidden: 8192, scales: block, modes: [graph]}
  - {tokens: 256, hidden: 8192, scales: block, modes: [graph]}
  - {tokens: 8192, hidden: 8192, scales: block, modes: [graph]}
  # Qwen3-32B-FP8: the MLP's activation
  - {tokens: 1, hidden: 25600, scales: block, modes: [graph]}
  - {tokens: 8, hidden: 25600, scales: block, modes: [graph]}
  - {tokens: 64, hidden: 25600, scales: block, modes: [graph]}
  - {tokens: 256, hidden: 25600, scales: block, modes: [graph]}
  - {tokens: 8192, hidden: 25600, scales: block, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: hidden states
  - {tokens: 1, hidden: 7168, scales: block, modes: [graph]}
  - {tokens: 8, hidden: 7168, scales: block, modes: [graph]}
  - {tokens: 64, hidden: 7168, scales: block, modes: [graph]}
  - {tokens: 256, hidden: 7168, scales: block, modes: [graph]}
  - {tokens: 8192, hidden: 7168, scales: block, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: latent queries
  - {tokens: 1, hidden: 1536, scales: block, modes: [graph]}
  - {tokens: 8, hidden: 1536, scales: block, modes: [graph]}
  - {tokens: 64, hidden: 1536, scales: block, modes: [graph]}
  - {tokens: 256, hidden: 1536, scales: block, modes: [graph]}
  - {tokens: 8192, hidden: 1536, scales: block, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: latent keys and values, in prefill
  - {tokens: 8192, hidden: 512, scales: block, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: attention output
  - {tokens: 1, hidden: 2048, scales: block, modes: [graph]}
  - {tokens: 8, hidden: 2048, scales: block, modes: [graph]}
  - {tokens: 64, hidden: 2048, scales: block, modes: [graph]}
  - {tokens: 256, hidden: 2048, scales: block, modes: [graph]}
  - {tokens: 8192, hidden: 2048, scales: block, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: the dense MLP's activation
  - {tokens: 1, hidden: 2304, scales: block, modes: [graph]}
  - {tokens: 8, hidden: 2304, scales: block, modes: [graph]}
  - {tokens: 64, hidden: 2304, scales: block, modes: [graph]}
  - {tokens: 256, hidden: 2304, scales: block, modes: [graph]}
  - {tokens: 8192, hidden: 2304, scales: block, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs: the shared expert's activation
  - {tokens: 1, hidden: 256, scales: block, modes: [graph]}
  - {tokens: 8, hidden: 256, scales: block, modes: [graph]}
  - {tokens: 64, hidden: 256, scales: block, modes: [graph]}
  - {tokens: 256, hidden: 256, scales: block, modes: [graph]}
  - {tokens: 8192, hidden: 256, scales: block, modes: [graph]}
families: [quantization]
names:
  - "*-fp8-quant"
  - "*-per-token-group-quant-8bit"
adapters:
  pytorch:
    library: pytorch
    title: amax, divide and cast
    calls: torch.amax
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  vllm:
    library: vllm
    title: vLLM's FP8 quantizers
    calls: torch.ops._C.dynamic_per_token_scaled_fp8_quant
  flaggems:
    library: flaggems
    title: FlagGems per_token_group_quant_fp8
    calls: flag_gems.per_token_group_quant_fp8
    supports: scales == 'block'
  sglang_kernel:
    library: sglang-kernel
    title: sglang-kernel's FP8 quantizers
    calls: sgl_kernel.sgl_per_token_quant_fp8
    supports: scales != 'tensor'
  torchao:
    library: torchao
    title: torchao triton_fp8_blockwise_act_quant_lhs
    calls: torchao.prototype.blockwise_fp8_training.kernels.triton_fp8_blockwise_act_quant_lhs
    supports: scales == 'block'
  sglang:
    library: sglang
    title: SGLang's FP8 quantizers
    calls: sglang.kernels.ops.quantization.per_token_group_quant.per_token_group_quant
    supports: scales != 'token'
