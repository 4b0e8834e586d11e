format: kernelproof-contract
version: 1
title: Rotary position embedding
description: >-
  Rotates each head of the queries and keys by its token's position. Element i pairs with element i
  + head_dim / 2, as in Llama and GPT-NeoX. The angles come in two forms, and a kernel uses either.
  `cos` and `sin` are gathered for each token, with the half repeated, as Transformers hands them to
  a layer. `cos_sin_cache` has a row for each position, cosines then sines, as in vLLM. The angles
  may be any, so a kernel cannot compute them from the positions.
axes:
  tokens: Tokens, each at a random position.
  q_heads: Query heads.
  kv_heads: Key heads.
  head_dim: Elements in a head.
performs: {operation: rotary_embedding}
inputs:
  q: {shape: [tokens, q_heads, head_dim], overwritten: true}
  k: {shape: [tokens, kv_heads, head_dim], overwritten: true}
  positions: {shape: [tokens], dtype: int64}
  cos: {shape: [tokens, head_dim]}
  sin: {shape: [tokens, head_dim]}
  cos_sin_cache: {shape: [8192, head_dim], dtype: float32, static: true}
outputs:
  q: {shape: [tokens, q_heads, head_dim]}
  k: {shape: [tokens, kv_heads, head_dim]}
# Two rounded products of rounded angles can cancel, which leaves an absolute error.
tolerances:
  bf16: {relative: 0.02, absolute: 0.06}
  fp16: {relative: 0.003, absolute: 0.008}
  fp32: {relative: 0.00001, absolute: 0.00001}
bytes: tokens * (2 * (q_heads + kv_heads) + 1) * head_dim * element_bytes
flops: 3 * tokens * (q_heads + kv_heads) * head_dim
requires: [head_dim % 2 == 0]
tests:
  - {tokens: 3, q_heads: 6, kv_heads: 2, head_dim: 64}
  - {tokens: 131, q_heads: 6, kv_heads: 2, head_dim: 128}
cases:
  # Llama-3.1-8B
  - {tokens: 1, q_heads: 32, kv_heads: 8, head_dim: 128}
  - {tokens: 64, q_heads: 32, kv_heads: 8, head_dim: 128}
  - {tokens: 8192, q_heads: 32, kv_heads: 8, head_dim: 128}
  # Qwen3-30B-A3B
  - {tokens: 1, q_heads: 32, kv_heads: 4, head_dim: 128}
  - {tokens: 64, q_heads: 32, kv_heads: 4, head_dim: 128}
  - {tokens: 8192, q_heads: 32, kv_heads: 4, head_dim: 128}
  # More of Llama-3.1-8B
  - {tokens: 8, q_heads: 32, kv_heads: 8, head_dim: 128, modes: [graph]}
  - {tokens: 256, q_heads: 32, kv_heads: 8, head_dim: 128, modes: [graph]}
  # More of Qwen3-30B-A3B
  - {tokens: 8, q_heads: 32, kv_heads: 4, head_dim: 128, modes: [graph]}
  - {tokens: 256, q_heads: 32, kv_heads: 4, head_dim: 128, modes: [graph]}
  # Qwen3-32B-FP8
  - {tokens: 1, q_heads: 64, kv_heads: 8, head_dim: 128, modes: [graph]}
  - {tokens: 8, q_heads: 64, kv_heads: 8, head_dim: 128, modes: [graph]}
  - {tokens: 64, q_heads: 64, kv_heads: 8, head_dim: 128, modes: [graph]}
  - {tokens: 256, q_heads: 64, kv_heads: 8, head_dim: 128, modes: [graph]}
  - {tokens: 8192, q_heads: 64, kv_heads: 8, head_dim: 128, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs
  - {tokens: 1, q_heads: 16, kv_heads: 2, head_dim: 128, modes: [graph]}
  - {tokens: 8, q_heads: 16, kv_heads: 2, head_dim: 128, modes: [graph]}
  - {tokens: 64, q_heads: 16, kv_heads: 2, head_dim: 128, modes: [graph]}
  - {tokens: 256, q_heads: 16, kv_heads: 2, head_dim: 128, modes: [graph]}
  - {tokens: 8192, q_heads: 16, kv_heads: 2, head_dim: 128, modes: [graph]}
  # gpt-oss-120b
  - {tokens: 1, q_heads: 64, kv_heads: 8, head_dim: 64, modes: [graph]}
  - {tokens: 8, q_heads: 64, kv_heads: 8, head_dim: 64, modes: [graph]}
  - {tokens: 64, q_heads: 64, kv_heads: 8, head_dim: 64, modes: [graph]}
  - {tokens: 256, q_heads: 64, kv_heads: 8, head_dim: 64, modes: [graph]}
  - {tokens: 8192, q_heads: 64, kv_heads: 8, head_dim: 64, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs
  - {tokens: 1, q_heads: 16, kv_heads: 1, head_dim: 64, modes: [graph]}
  - {tokens: 8, q_heads: 16, kv_heads: 1, head_dim: 64, modes: [graph]}
  - {tokens: 64, q_heads: 16, kv_heads: 1, head_dim: 64, modes: [graph]}
  - {tokens: 256, q_heads: 16, kv_heads: 1, head_dim: 64, modes: [graph]}
  - {tokens: 8192, q_heads: 16, kv_heads: 1, head_dim: 64, modes: [graph]}
families: [rope]
names:
  - "rope-with-cos-sin-cache-*"
  - "*-apply-rope*"
  - "*liger-rope"
  - "*-rope-embedding-qk"
  - "!*-get-*"
adapters:
  pytorch:
    library: pytorch
    title: mul and addcmul
    calls: torch.addcmul
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  flashinfer:
    library: flashinfer
    title: FlashInfer apply_rope_with_cos_sin_cache_inplace
    calls: flashinfer.rope.apply_rope_with_cos_sin_cache_inplace
    supports: dtype != 'fp32'
  liger:
    library: liger
    title: Liger rope
    calls: liger_kernel.transformers.functional.liger_rope
  fla:
    library: fla
    title: FLA rotary_embedding
    calls: fla.modules.rotary.rotary_embedding
    supports: head_dim <= 256
  flaggems:
    library: flaggems
    title: FlagGems apply_rotary_pos_emb
    calls: flag_gems.apply_rotary_pos_emb
  flaggems_out_of_place:
    library: flaggems
    title: FlagGems apply_rotary_pos_emb, out of place
    calls: flag_gems.apply_rotary_pos_emb
  tilegym:
    library: tilegym
    title: TileGym apply_rope_base
    calls: tilegym.ops.ops.apply_rope_base
  vllm:
    library: vllm
    title: vLLM rotary_embedding
    calls: vllm._C.rotary_embedding
  liger_cute:
    library: liger
    title: Liger rope, CuTe DSL
    calls: liger_kernel.ops.cutedsl.ops.LigerRopeFunction
    language: cute_dsl
  sglang:
    library: sglang
    title: SGLang apply_rope_with_cos_sin_cache_inplace
    calls: sglang.kernels.ops.attention.rope.apply_rope_with_cos_sin_cache_inplace
    supports: dtype != 'fp32' and head_dim in (64, 128, 256, 512)
