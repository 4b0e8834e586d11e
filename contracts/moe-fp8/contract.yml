format: kernelproof-contract
version: 1
title: FP8 mixture of experts
description: >-
  `moe` on e4m3 weights. A scale multiplies the weights that it covers. `x` arrives in the case's dtype,
  and a kernel may round it and the experts' activations to e4m3, under scales that it finds itself. In
  `w_gate_up`, the gate's rows come first. A token's experts are distinct, in any order. Its weights are
  0 or more, and need not sum to 1. `setup` may reorder the weights, but keeps them in 8 bits.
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
  scales:
    meaning: >-
      What one scale of a weight covers: 128 by 128 elements, an expert's whole matrix, or one row, for
      checkpoints that scale activations by token.
    choices: [block, tensor, token]
    default: block
    opt_in: true
performs: {operation: expert_mlp_fp8}
inputs:
  x: {shape: [tokens, hidden]}
  expert_ids: {shape: [tokens, top_k], dtype: int32}
  expert_weights: {shape: [tokens, top_k], dtype: float32}
  w_gate_up: {shape: [experts, 2 * intermediate, hidden], dtype: float8_e4m3fn, static: true}
  w_down: {shape: [experts, hidden, intermediate], dtype: float8_e4m3fn, static: true}
  gate_up_scale:
    shape:
      - experts
      - 1 if scales == 'tensor' else 2 * intermediate // (128 if scales == 'block' else 1)
      - hidden // 128 if scales == 'block' else 1
    dtype: float32
    static: true
  down_scale:
    shape:
      - experts
      - 1 if scales == 'tensor' else hidden // (128 if scales == 'block' else 1)
      - intermediate // 128 if scales == 'block' else 1
    dtype: float32
    static: true
outputs:
  y: {shape: [tokens, hidden]}
# The reference does not round activations, since libraries choose their scales in several ways.
# Rounding them to e4m3 twice costs about 5% of a row, and several times that at the worst element.
tolerances:
  bf16: {relative: 0.05, absolute: 0.55}
  fp16: {relative: 0.05, absolute: 0.55}
# Only visited experts are read, as in `moe`. Skewed tokens visit about as many as a third of their
# number would evenly.
bytes: >-
  3 * hidden * intermediate * experts * (1 - (((1 - top_k / experts) ** 8) ** 8)
  ** min((tokens if routing == 'even' else max(tokens / 3, 1)) / 64, 8))
  + 2 * tokens * hidden * element_bytes
flops: 6 * tokens * top_k * hidden * intermediate
tf32: true
requires:
  - top_k <= experts
  - hidden % 16 == 0 and intermediate % 16 == 0
  - scales != 'block' or (hidden % 128 == 0 and intermediate % 128 == 0)
tests:
  - {tokens: 35, hidden: 320, intermediate: 192, experts: 8, top_k: 4, scales: tensor}
  - {tokens: 35, hidden: 320, intermediate: 192, experts: 8, top_k: 4, scales: token}
  - {tokens: 3, hidden: 640, intermediate: 384, experts: 16, top_k: 2}
  - {tokens: 131, hidden: 512, intermediate: 256, experts: 8, top_k: 4}
cases:
  # DeepSeek-V3 on 8 GPUs
  - {tokens: 1, hidden: 7168, intermediate: 256, experts: 256, top_k: 8}
  - {tokens: 8, hidden: 7168, intermediate: 256, experts: 256, top_k: 8, modes: [graph]}
  - {tokens: 64, hidden: 7168, intermediate: 256, experts: 256, top_k: 8}
  - {tokens: 256, hidden: 7168, intermediate: 256, experts: 256, top_k: 8, modes: [graph]}
  - {tokens: 8192, hidden: 7168, intermediate: 256, experts: 256, top_k: 8, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs, with popular experts
  - {tokens: 256, hidden: 7168, intermediate: 256, experts: 256, top_k: 8, routing: skewed, modes: [graph]}
  - {tokens: 8192, hidden: 7168, intermediate: 256, experts: 256, top_k: 8, routing: skewed, modes: [graph]}
  # Qwen3-30B-A3B-FP8
  - {tokens: 1, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, modes: [graph]}
  - {tokens: 8, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, modes: [graph]}
  - {tokens: 64, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, modes: [graph]}
  - {tokens: 256, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, modes: [graph]}
  - {tokens: 8192, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, modes: [graph]}
  # Qwen3-30B-A3B, with one scale for each matrix
  - {tokens: 1, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, scales: tensor, modes: [graph]}
  - {tokens: 64, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, scales: tensor, modes: [graph]}
  - {tokens: 8192, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, scales: tensor, modes: [graph]}
  # Qwen3-30B-A3B, with one scale for each row
  - {tokens: 1, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, scales: token, modes: [graph]}
  - {tokens: 64, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, scales: token, modes: [graph]}
  - {tokens: 8192, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, scales: token, modes: [graph]}
families: [moe]
names:
  - "*moe-fp8-block-scale-*"
  - "*-fp8-*-scale-moe*"
  - "*-fp8-*-scale-routed-moe"
reported:
  table: moe_perf
  format: fp8_block
  axes:
    tokens: num_tokens
    hidden: hidden_size
    intermediate: local_inter_size
    experts: num_experts
    top_k: topk
  where: {moe_ep_size: 1, gated: 1}
  alike: {distribution: balanced}
  lineages:
    vllm_fp8moe_flashinfer_cutlass_flashinferexperts: library/flashinfer/flashinfer.fused_moe.core.cutlass_fused_moe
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
  vllm:
    library: vllm
    title: vLLM fused_experts
    calls: vllm.model_executor.layers.fused_moe.fused_moe.fused_experts
    language: triton
  deep_gemm:
    library: deep-gemm
    title: DeepGEMM's grouped product, with vLLM's permutation
    calls: deep_gemm.m_grouped_fp8_gemm_nt_contiguous
    supports: dtype == 'bf16' and (hidden % 1024 == 0 or hidden in (128, 256, 512))
  flashinfer:
    library: flashinfer
    title: FlashInfer cutlass_fused_moe
    calls: flashinfer.fused_moe.core.cutlass_fused_moe
    supports: dtype == 'bf16'
  flaggems:
    library: flaggems
    title: FlagGems fused experts
    calls: flag_gems.outplace_fused_experts
