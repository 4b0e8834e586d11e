format: kernelproof-contract
version: 1
title: Mixture of experts
description: >-
  Sends each token through its SwiGLU experts, and adds their outputs by weight. The routing is an
  input, and chooses experts at random. In `w_gate_up`, the gate's rows come first. A token's
  experts are distinct, in any order. Its weights are 0 or more, and need not sum to 1. An expert
  may get every token, or none.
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
performs: {operation: expert_mlp}
inputs:
  x: {shape: [tokens, hidden]}
  expert_ids: {shape: [tokens, top_k], dtype: int32}
  expert_weights: {shape: [tokens, top_k], dtype: float32}
  w_gate_up: {shape: [experts, 2 * intermediate, hidden], static: true}
  w_down: {shape: [experts, hidden, intermediate], static: true}
outputs:
  y: {shape: [tokens, hidden]}
# Libraries round after each product and after the activation.
tolerances:
  bf16: {relative: 0.02, absolute: 0.08}
  fp16: {relative: 0.003, absolute: 0.01}
# Only visited experts are read. All tokens miss an expert with the chance
# (1 - top_k / experts) ** tokens, written in steps because a formula's exponents end at 8. Skewed
# tokens visit about as many experts as a third of their number would evenly.
bytes: >-
  (3 * hidden * intermediate * experts
  * (1 - (((1 - top_k / experts) ** 8) ** 8)
  ** min((tokens if routing == 'even' else max(tokens / 3, 1)) / 64, 8))
  + 2 * tokens * hidden) * element_bytes
flops: 6 * tokens * top_k * hidden * intermediate
tf32: true
requires: [top_k <= experts, hidden % 8 == 0, intermediate % 8 == 0]
tests:
  - {tokens: 3, hidden: 320, intermediate: 192, experts: 16, top_k: 2}
  - {tokens: 131, hidden: 320, intermediate: 192, experts: 8, top_k: 4}
cases:
  # Qwen3-30B-A3B
  - {tokens: 1, hidden: 2048, intermediate: 768, experts: 128, top_k: 8}
  - {tokens: 64, hidden: 2048, intermediate: 768, experts: 128, top_k: 8}
  - {tokens: 512, hidden: 2048, intermediate: 768, experts: 128, top_k: 8}
  - {tokens: 8192, hidden: 2048, intermediate: 768, experts: 128, top_k: 8}
  # Qwen3-30B-A3B, at batches of 8 and 256
  - {tokens: 8, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, modes: [graph]}
  - {tokens: 256, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, modes: [graph]}
  # Qwen3-30B-A3B, with popular experts
  - {tokens: 64, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, routing: skewed, modes: [graph]}
  - {tokens: 256, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, routing: skewed, modes: [graph]}
  - {tokens: 8192, hidden: 2048, intermediate: 768, experts: 128, top_k: 8, routing: skewed, modes: [graph]}
families: [moe]
names:
  - "*-fused-moe"
  - "moe-*"
  - "*-mixture-of-experts"
  - "*-moe-expert-computation"
reported:
  table: moe_perf
  format: bfloat16
  axes:
    tokens: num_tokens
    hidden: hidden_size
    intermediate: local_inter_size
    experts: num_experts
    top_k: topk
  where: {moe_ep_size: 1, gated: 1}
  alike: {distribution: balanced}
  lineages:
    sglang_flashinfer_cutlass_moe: library/flashinfer/flashinfer.fused_moe.core.cutlass_fused_moe
    vllm_unquantizedfusedmoe_flashinfer_cutlass_flashinferexperts: library/flashinfer/flashinfer.fused_moe.core.cutlass_fused_moe
    vllm_unquantizedfusedmoe_flashinfer_trtllm_trtllmbf16experts: library/flashinfer/flashinfer.fused_moe.core.trtllm_bf16_moe
  differences:
    - Most times include choosing each token's experts from the router's logits, which is an input here.
    - Under a power law, a few experts get most tokens. Only `balanced` routing is near our even one.
    - "`intermediate` is one GPU's share under `moe_tp_size`. No communication is timed."
    - Each shape runs its model's own activation, which may be GELU or have biases.
    - Rows with expert parallelism, and experts without a gate, are left out.
    - TensorRT-LLM is timed without a CUDA graph where capturing one fails, and its rows do not say so.
adapters:
  pytorch:
    library: pytorch
    title: sort and F.grouped_mm
    calls: torch.nn.functional.grouped_mm
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
    supports: dtype == 'bf16'
  liger:
    library: liger
    title: Liger fused MoE
    calls: liger_kernel.ops.LigerFusedMoEFunction
    lineage: liger:fused_moe:liger
  flaggems:
    library: flaggems
    title: FlagGems fused experts
    calls: flag_gems.outplace_fused_experts
  tilegym:
    library: tilegym
    title: TileGym fused_moe
    calls: tilegym.ops.moe_interface.fused_moe
    lineage: library/tilegym/invoke_fused_moe_kernel/cutile
  vllm:
    library: vllm
    title: vLLM fused_experts
    calls: vllm.model_executor.layers.fused_moe.fused_moe.fused_experts
    language: triton
  flashinfer:
    library: flashinfer
    title: FlashInfer cutlass_fused_moe
    calls: flashinfer.fused_moe.core.cutlass_fused_moe
