format: kernelproof-contract
version: 1
title: MXFP4 mixture of experts
description: >-
  The experts of gpt-oss, as its checkpoints store them. Each byte of a weight holds two e2m1 values, the
  first in its low half. Each 32 in a row are multiplied by 2 to the power of their scale minus 127. Both
  products have a bias. In `w_gate_up`, the gate's rows are the even ones. The gate is capped at 7, the
  other half is kept from -7 to 7, and the activation is `gate * sigmoid(1.702 * gate) * (up + 1)`. A
  token's experts are distinct, in any order. Its weights are 0 or more, and need not sum to 1. `setup`
  may pad and reorder the weights, but keeps them in 4 bits.
axes:
  tokens: Tokens.
  hidden: Elements in a token.
  intermediate: Elements in an expert's activation.
  experts: Experts.
  top_k: Experts that each token visits.
  routing:
    meaning: How tokens choose experts. If skewed, the nth most popular is 1/n as likely as the first.
    choices: [even, skewed]
    default: even
performs: {operation: expert_mlp_mxfp4}
inputs:
  x: {shape: [tokens, hidden]}
  expert_ids: {shape: [tokens, top_k], dtype: int32}
  expert_weights: {shape: [tokens, top_k], dtype: float32}
  w_gate_up: {shape: [experts, 2 * intermediate, hidden // 2], dtype: uint8, static: true}
  w_down: {shape: [experts, hidden, intermediate // 2], dtype: uint8, static: true}
  gate_up_scale: {shape: [experts, 2 * intermediate, hidden // 32], dtype: uint8, static: true}
  down_scale: {shape: [experts, hidden, intermediate // 32], dtype: uint8, static: true}
  gate_up_bias: {shape: [experts, 2 * intermediate], static: true}
  down_bias: {shape: [experts, hidden], static: true}
outputs:
  y: {shape: [tokens, hidden]}
# Libraries round after each product and after the activation.
tolerances:
  bf16: {relative: 0.02, absolute: 0.08}
# Only visited experts are read, as in `moe`. Skewed tokens visit about as many as a third of their
# number would evenly.
bytes: >-
  3 * hidden * intermediate * 17 / 32 * experts * (1 - (((1 - top_k / experts) ** 8) ** 8)
  ** min((tokens if routing == 'even' else max(tokens / 3, 1)) / 64, 8))
  + 2 * tokens * hidden * element_bytes
flops: 6 * tokens * top_k * hidden * intermediate
tf32: true
requires: [top_k <= experts, hidden % 32 == 0, intermediate % 32 == 0]
tests:
  - {tokens: 3, hidden: 320, intermediate: 192, experts: 32, top_k: 2}
  - {tokens: 131, hidden: 320, intermediate: 192, experts: 32, top_k: 4}
cases:
  # gpt-oss-120b
  - {tokens: 1, hidden: 2880, intermediate: 2880, experts: 128, top_k: 4}
  - {tokens: 8, hidden: 2880, intermediate: 2880, experts: 128, top_k: 4, modes: [graph]}
  - {tokens: 64, hidden: 2880, intermediate: 2880, experts: 128, top_k: 4}
  - {tokens: 256, hidden: 2880, intermediate: 2880, experts: 128, top_k: 4, modes: [graph]}
  - {tokens: 8192, hidden: 2880, intermediate: 2880, experts: 128, top_k: 4, modes: [graph]}
  # gpt-oss-120b, with popular experts
  - {tokens: 256, hidden: 2880, intermediate: 2880, experts: 128, top_k: 4, routing: skewed, modes: [graph]}
families: [moe]
names:
  - "*-moe-mxfp4"
reported:
  table: moe_perf
  format: w4a16_mxfp4
  axes:
    tokens: num_tokens
    hidden: hidden_size
    intermediate: local_inter_size
    experts: num_experts
    top_k: topk
  where: {moe_ep_size: 1, gated: 1}
  alike: {distribution: balanced}
  differences:
    - Most times include choosing each token's experts from the router's logits, which is an input here.
    - Under a power law, a few experts get most tokens. Only `balanced` routing is near our even one.
    - "`intermediate` is one GPU's share under `moe_tp_size`. No communication is timed."
    - Each shape runs its model's own activation.
    - Rows with expert parallelism, and experts without a gate, are left out.
    - TensorRT-LLM is timed without a CUDA graph where capturing one fails, and its rows do not say so.
adapters:
  pytorch:
    library: pytorch
    title: Dequantize, sort and F.grouped_mm
    detour: unpacks the weights
    calls: torch.nn.functional.grouped_mm
    cpu: true
  vllm_triton:
    library: vllm
    title: OpenAI's triton_kernels, as vLLM holds them
    calls: vllm.model_executor.layers.fused_moe.experts.gpt_oss_triton_kernels_moe.triton_kernel_fused_experts
    language: triton
    supports: hidden % 64 == 0 and intermediate % 64 == 0
  vllm_marlin:
    library: vllm
    title: vLLM fused_marlin_moe
    calls: vllm.model_executor.layers.fused_moe.experts.marlin_moe.fused_marlin_moe
  flashinfer:
    library: flashinfer
    title: FlashInfer cutlass_fused_moe
    calls: flashinfer.fused_moe.core.cutlass_fused_moe
