format: kernelproof-contract
version: 1
title: Paged cache write
description: >-
  Writes each token's keys and values into its slot of a paged cache, and leaves all other slots as
  they were. Slots count through the pages, and no two tokens share one. A slot of -1 marks padding,
  which is not written. For an fp8 cache, keys and values are divided by their scales, which are
  powers of two, and rounded to the nearest finite value.
axes:
  tokens: Tokens, each with a random slot.
  kv_heads: Key and value heads.
  head_dim: Elements in a head.
  page_size: Tokens in a page.
  cache:
    meaning: The cache's number format. `same` is the case's dtype.
    choices: [same, fp8]
    default: same
    opt_in: true
performs: {operation: cache_write}
inputs:
  k: {shape: [tokens, kv_heads, head_dim]}
  v: {shape: [tokens, kv_heads, head_dim]}
  k_cache:
    shape: [2 * (tokens // page_size + 2), page_size, kv_heads, head_dim]
    dtype: float8_e4m3fn
    dtype_when: cache == 'fp8'
    overwritten: true
  v_cache:
    shape: [2 * (tokens // page_size + 2), page_size, kv_heads, head_dim]
    dtype: float8_e4m3fn
    dtype_when: cache == 'fp8'
    overwritten: true
  slots: {shape: [tokens], dtype: int64}
  k_scale: {static: true, when: cache == 'fp8'}
  v_scale: {static: true, when: cache == 'fp8'}
outputs:
  k_cache:
    shape: [2 * (tokens // page_size + 2), page_size, kv_heads, head_dim]
    dtype: float8_e4m3fn
    dtype_when: cache == 'fp8'
  v_cache:
    shape: [2 * (tokens // page_size + 2), page_size, kv_heads, head_dim]
    dtype: float8_e4m3fn
    dtype_when: cache == 'fp8'
tolerances:
  bf16: {relative: 0, absolute: 0}
  fp16: {relative: 0, absolute: 0}
bytes: 2 * tokens * kv_heads * head_dim * (element_bytes + (1 if cache == 'fp8' else element_bytes))
flops: 2 * tokens * kv_heads * head_dim
tests:
  - {tokens: 3, kv_heads: 3, head_dim: 80, page_size: 16}
  - {tokens: 131, kv_heads: 8, head_dim: 128, page_size: 16}
  - {tokens: 131, kv_heads: 8, head_dim: 128, page_size: 16, cache: fp8}
cases:
  # Llama-3.1-8B and Qwen3-32B
  - {tokens: 1, kv_heads: 8, head_dim: 128, page_size: 16}
  - {tokens: 64, kv_heads: 8, head_dim: 128, page_size: 16}
  - {tokens: 8192, kv_heads: 8, head_dim: 128, page_size: 16}
  # More of Llama-3.1-8B
  - {tokens: 8, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {tokens: 256, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  # Qwen3-30B-A3B
  - {tokens: 1, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {tokens: 8, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {tokens: 64, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {tokens: 256, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {tokens: 8192, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs
  - {tokens: 1, kv_heads: 2, head_dim: 128, page_size: 16, modes: [graph]}
  - {tokens: 8, kv_heads: 2, head_dim: 128, page_size: 16, modes: [graph]}
  - {tokens: 64, kv_heads: 2, head_dim: 128, page_size: 16, modes: [graph]}
  - {tokens: 256, kv_heads: 2, head_dim: 128, page_size: 16, modes: [graph]}
  - {tokens: 8192, kv_heads: 2, head_dim: 128, page_size: 16, modes: [graph]}
  # gpt-oss-120b
  - {tokens: 1, kv_heads: 8, head_dim: 64, page_size: 16, modes: [graph]}
  - {tokens: 8, kv_heads: 8, head_dim: 64, page_size: 16, modes: [graph]}
  - {tokens: 64, kv_heads: 8, head_dim: 64, page_size: 16, modes: [graph]}
  - {tokens: 256, kv_heads: 8, head_dim: 64, page_size: 16, modes: [graph]}
  - {tokens: 8192, kv_heads: 8, head_dim: 64, page_size: 16, modes: [graph]}
  # Llama-3.1-8B with an fp8 cache
  - {tokens: 64, kv_heads: 8, head_dim: 128, page_size: 16, cache: fp8, modes: [graph]}
  - {tokens: 8192, kv_heads: 8, head_dim: 128, page_size: 16, cache: fp8, modes: [graph]}
names:
  - "*reshape-and-cache*"
  - "*append-paged-kv-cache"
adapters:
  pytorch:
    library: pytorch
    title: where and index_put_
    detour: launches many small kernels to skip padding
    calls: torch.Tensor.index_put_
    cpu: true
  vllm:
    library: vllm
    title: vLLM reshape_and_cache_flash
    calls: vllm._C_cache_ops.reshape_and_cache_flash
  flaggems:
    library: flaggems
    title: FlagGems reshape_and_cache_flash
    calls: flag_gems.reshape_and_cache_flash
