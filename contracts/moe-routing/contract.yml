format: kernelproof-contract
version: 1
title: Expert routing
description: >-
  Chooses each token's `top_k` experts from the router's logits. Their weights are their scores over
  the sum of the chosen scores. With `sigmoid`, as in DeepSeek-V3, `bias` is added to the scores for
  the choice alone. With `groups`, neighbouring experts form that many groups, each rated by the sum of
  its best two, and only the `top_groups` best are chosen from. The experts may come in any order, and
  a near tie may go either way.
axes:
  tokens: Tokens.
  experts: Experts.
  top_k: Experts that each token visits.
  scoring:
    meaning: What turns logits into scores.
    choices: [softmax, sigmoid]
    default: softmax
    opt_in: true
  groups: {meaning: Groups of experts., default: 1, opt_in: true}
  top_groups: {meaning: Groups that a token may visit., default: 1, opt_in: true}
performs: {operation: expert_routing}
inputs:
  logits: {shape: [tokens, experts]}
  top_k: {static: true}
  bias: {shape: [experts], dtype: float32, static: true, when: scoring == 'sigmoid'}
  groups: {static: true, when: groups > 1}
  top_groups: {static: true, when: groups > 1}
outputs:
  weights: {shape: [tokens, top_k], dtype: float32}
  ids: {shape: [tokens, top_k], dtype: int32}
# Many answers are right, so `check` decides, and these only name the dtypes.
tolerances:
  bf16: {relative: 0, absolute: 0}
  fp16: {relative: 0, absolute: 0}
  fp32: {relative: 0, absolute: 0}
bytes: tokens * (experts * element_bytes + 8 * top_k)
flops: tokens * experts * top_k
requires:
  - groups == 1 or scoring == 'sigmoid'
  - experts % groups == 0 and experts >= 2 * groups
  - top_groups <= groups
  - top_k <= experts // groups * top_groups
tests:
  - {tokens: 67, experts: 160, top_k: 8, scoring: sigmoid}
  - {tokens: 67, experts: 256, top_k: 8, scoring: sigmoid, groups: 8, top_groups: 4}
  - {tokens: 3, experts: 60, top_k: 4}
  - {tokens: 131, experts: 128, top_k: 8}
cases:
  # Qwen3-30B-A3B
  - {tokens: 1, experts: 128, top_k: 8}
  - {tokens: 8, experts: 128, top_k: 8, modes: [graph]}
  - {tokens: 64, experts: 128, top_k: 8}
  - {tokens: 256, experts: 128, top_k: 8, modes: [graph]}
  - {tokens: 8192, experts: 128, top_k: 8}
  # gpt-oss-120b
  - {tokens: 1, experts: 128, top_k: 4, modes: [graph]}
  - {tokens: 8, experts: 128, top_k: 4, modes: [graph]}
  - {tokens: 64, experts: 128, top_k: 4, modes: [graph]}
  - {tokens: 256, experts: 128, top_k: 4, modes: [graph]}
  - {tokens: 8192, experts: 128, top_k: 4, modes: [graph]}
  # DeepSeek-V3
  - {tokens: 1, experts: 256, top_k: 8, scoring: sigmoid, groups: 8, top_groups: 4, modes: [graph]}
  - {tokens: 8, experts: 256, top_k: 8, scoring: sigmoid, groups: 8, top_groups: 4, modes: [graph]}
  - {tokens: 64, experts: 256, top_k: 8, scoring: sigmoid, groups: 8, top_groups: 4, modes: [graph]}
  - {tokens: 256, experts: 256, top_k: 8, scoring: sigmoid, groups: 8, top_groups: 4, modes: [graph]}
  - {tokens: 8192, experts: 256, top_k: 8, scoring: sigmoid, groups: 8, top_groups: 4, modes: [graph]}
families: [moe, sampling]
names:
  - "*-group-limited-topk-routing"
  - "*-fused-topk-deepseek"
  - "*-trtllm-gen-routing"
adapters:
  pytorch:
    library: pytorch
    title: torch.topk
    calls: torch.topk
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  vllm:
    library: vllm
    title: vLLM topk_softmax, topk_sigmoid and grouped_topk
    calls: torch.ops._moe_C.topk_softmax
    supports: groups <= 32 and top_k <= 32
  flashinfer:
    library: flashinfer
    title: FlashInfer fused_topk_deepseek
    calls: flashinfer.fused_moe.fused_routing_dsv3.fused_topk_deepseek
    supports: >-
      scoring == 'sigmoid' and 1 < groups and groups <= 8 and top_k <= min(8, groups * top_groups)
      and experts <= 32 * groups and experts * top_groups <= 128 * groups
  flaggems:
    library: flaggems
    title: FlagGems topk_softmax and grouped_topk
    calls: flag_gems.topk_softmax
    supports: groups <= 32 and top_k <= 32 and experts <= 1024
  sglang_kernel:
    library: sglang-kernel
    title: sglang-kernel topk_softmax and topk_sigmoid
    calls: sgl_kernel.topk_softmax
  sglang:
    library: sglang
    title: SGLang moe_fused_gate
    calls: sglang.kernels.ops.moe.moe_fused_gate.moe_fused_gate
    language: triton
