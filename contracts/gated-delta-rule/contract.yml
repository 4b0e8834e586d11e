format: kernelproof-contract
version: 1
title: Gated delta rule
description: >-
  The linear attention of Qwen3-Next and Qwen3.5. Each value head has a state S, with a row for each
  element of a value. For each token in turn, S is multiplied by exp(g), and then gains the outer
  product of beta * (v - S k) and k. The token's output is S q, divided by the root of head_dim.
  Queries and keys come with a length of 1. `g` is at most 0, and `beta` is from 0 to 1.
axes:
  batch: Sequences.
  tokens: New tokens of each sequence. It is 1 in decode.
  k_heads: Query and key heads. Each serves a run of neighbouring value heads.
  v_heads: Value heads.
  head_dim: Elements in a head.
performs: {operation: gated_delta_rule}
inputs:
  q: {shape: [batch, tokens, k_heads, head_dim]}
  k: {shape: [batch, tokens, k_heads, head_dim]}
  v: {shape: [batch, tokens, v_heads, head_dim]}
  g: {shape: [batch, tokens, v_heads], dtype: float32}
  beta: {shape: [batch, tokens, v_heads], dtype: float32}
  initial_state: {shape: [batch, v_heads, head_dim, head_dim], dtype: float32, overwritten: true}
outputs:
  output: {shape: [batch, tokens, v_heads, head_dim]}
  final_state: {shape: [batch, v_heads, head_dim, head_dim], dtype: float32}
# Kernels that work in chunks round the state, and each chunk's inverse, before they multiply them.
tolerances:
  bf16: {relative: 0.02, absolute: 0.08}
  fp16: {relative: 0.005, absolute: 0.02}
bytes: 2 * batch * head_dim * (tokens * (k_heads + v_heads) * element_bytes + 4 * v_heads * head_dim)
flops: 6 * batch * tokens * v_heads * head_dim * head_dim
requires: [v_heads % k_heads == 0]
tests:
  # Libraries compile and tune anew for other heads, so the tests keep those of the cases.
  - {batch: 3, tokens: 1, k_heads: 16, v_heads: 32, head_dim: 128}
  - {batch: 2, tokens: 77, k_heads: 16, v_heads: 32, head_dim: 128}
cases:
  # Qwen3-Next-80B-A3B
  - {batch: 1, tokens: 1, k_heads: 16, v_heads: 32, head_dim: 128}
  - {batch: 64, tokens: 1, k_heads: 16, v_heads: 32, head_dim: 128}
  - {batch: 1, tokens: 8192, k_heads: 16, v_heads: 32, head_dim: 128}
  - {batch: 8, tokens: 1, k_heads: 16, v_heads: 32, head_dim: 128, modes: [graph]}
  - {batch: 256, tokens: 1, k_heads: 16, v_heads: 32, head_dim: 128, modes: [graph]}
families: [gdn, gated-deltanet]
names:
  - "*gdn-prefill-*"
  - "*-chunk-gated-delta-rule"
  - "*-recurrent-gated-delta-rule"
reported:
  table: gdn_perf
  format: bfloat16
  axes: {batch: batch_size, tokens: seq_len, k_heads: num_k_heads, v_heads: num_v_heads, head_dim: head_k_dim}
  where:
    kernel_source:
      - chunk_gated_delta_rule
      - chunk_gated_delta_rule_flashinfer
      - fused_recurrent_gated_delta_rule
      - fused_recurrent_gated_delta_rule_packed_decode
  adapted: {chunk_gated_delta_rule_flashinfer: flashinfer}
  differences:
    - The time may include computing `g` and `beta`, and giving queries and keys a length of 1.
    - The table does not state the dtype of the state.
    - Its rows for the convolution before the rule are left out.
adapters:
  pytorch:
    library: pytorch
    title: Products and a triangular solve, in float32
    calls: torch.linalg.solve_triangular
    detour: launches many small kernels in float32
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile, for one token
    calls: torch.compile
    supports: tokens == 1
  fla_chunk:
    library: fla
    title: FLA chunk_gated_delta_rule
    calls: fla.ops.gated_delta_rule.chunk_gated_delta_rule
    supports: head_dim <= 256 and tokens > 1
  fla_recurrent:
    library: fla
    title: FLA fused_recurrent_gated_delta_rule
    calls: fla.ops.gated_delta_rule.fused_recurrent_gated_delta_rule
    supports: head_dim <= 256
  flashinfer:
    library: flashinfer
    title: FlashInfer chunk_gated_delta_rule
    calls: flashinfer.gdn_prefill.chunk_gated_delta_rule
    supports: head_dim == 128
    language: cute_dsl
  vllm:
    library: vllm
    title: vLLM fused_recurrent_gated_delta_rule
    calls: vllm.third_party.flash_linear_attention.ops.fused_recurrent_gated_delta_rule
    supports: tokens == 1
    language: triton
