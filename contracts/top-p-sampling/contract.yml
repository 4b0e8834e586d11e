format: kernelproof-contract
version: 1
title: Top-p sampling
description: >-
  Draws one token from each row's nucleus, in proportion to its probability. The nucleus is the
  fewest most likely tokens that hold `top_p` of the mass, with or without those that tie at its
  edge. The probabilities are float32. The case's dtype is that of the logits they came from, which
  decides how many tie. `top_p` is above 0 and at most 1. Each call draws afresh. So does each row.
  With `top_k`, only that many most likely tokens count, with or without those that tie at their
  edge, and `top_p` is a share of their mass.
axes:
  tokens: Rows, with one draw for each.
  vocab: Elements in a row.
  top_k:
    meaning: How many of the most likely tokens are kept before the nucleus is found. 0 is all.
    default: 0
    opt_in: true
performs: {operation: top_p_draw}
inputs:
  probabilities: {shape: [tokens, vocab], dtype: float32}
  top_p: {static: true}
  top_k: {static: true, when: top_k > 0}
outputs:
  samples: {shape: [tokens], dtype: int32}
# Many answers are right, so `check` decides, and these only name the dtypes.
tolerances:
  bf16: {relative: 0, absolute: 0}
  fp16: {relative: 0, absolute: 0}
  fp32: {relative: 0, absolute: 0}
bytes: 4 * tokens * (vocab + 1)
flops: tokens * vocab
requires: [top_k <= vocab]
tests:
  - {tokens: 3, vocab: 50257}
  # Enough draws to test their distribution
  - {tokens: 8191, vocab: 500}
  - {tokens: 8191, vocab: 500, top_k: 20}
cases:
  # Llama-3.1-8B
  - {tokens: 1, vocab: 128256}
  - {tokens: 64, vocab: 128256}
  # Qwen3-30B-A3B
  - {tokens: 1, vocab: 151936}
  - {tokens: 64, vocab: 151936}
  # More of Llama-3.1-8B
  - {tokens: 8, vocab: 128256, modes: [graph]}
  - {tokens: 256, vocab: 128256, modes: [graph]}
  # More of Qwen3-30B-A3B
  - {tokens: 8, vocab: 151936, modes: [graph]}
  - {tokens: 256, vocab: 151936, modes: [graph]}
  # gpt-oss-120b
  - {tokens: 1, vocab: 201088, modes: [graph]}
  - {tokens: 8, vocab: 201088, modes: [graph]}
  - {tokens: 64, vocab: 201088, modes: [graph]}
  - {tokens: 256, vocab: 201088, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs
  - {tokens: 1, vocab: 129280, modes: [graph]}
  - {tokens: 8, vocab: 129280, modes: [graph]}
  - {tokens: 64, vocab: 129280, modes: [graph]}
  - {tokens: 256, vocab: 129280, modes: [graph]}
  # With the `top_k` that Qwen3 recommends
  - {tokens: 1, vocab: 151936, top_k: 20, modes: [graph]}
  - {tokens: 64, vocab: 151936, top_k: 20, modes: [graph]}
families: [sampling]
names:
  - "*top-p-sampling-*"
  - "!*top-k*"
adapters:
  pytorch:
    library: pytorch
    title: sort, cumsum and searchsorted
    calls: torch.sort
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  flashinfer:
    library: flashinfer
    title: FlashInfer top_p_sampling_from_probs
    calls: flashinfer.sampling.top_p_sampling_from_probs
  vllm:
    library: vllm
    title: vLLM apply_top_k_top_p_triton
    calls: vllm.v1.sample.ops.topk_topp_triton.apply_top_k_top_p_triton
    language: triton
