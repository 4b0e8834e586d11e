format: kernelproof-contract
version: 1
title: Latent decode attention
description: >-
  DeepSeek's multi-head latent attention, with its projections absorbed. One new token of each
  sequence attends to a cache that lies in shuffled pages, and that all heads share. A cached row is
  a key, and its first latent_dim elements are also the value. Scores are multiplied by `scale`.
  Lengths are from 1 to `context`, and those that are timed equal it. Slots beyond a length must be
  ignored. Sequences may share pages.
axes:
  batch: Sequences.
  context: Cached tokens in each sequence.
  q_heads: Query heads.
  latent_dim: {meaning: Elements in the part of a cached row that is both key and value., default: 512}
  rope_dim: {meaning: Elements in the rotated part that follows it., default: 64}
  page_size: {meaning: Tokens in a page., default: 64}
performs: {operation: latent_decode_attention}
inputs:
  q: {shape: [batch, q_heads, latent_dim + rope_dim]}
  cache: {shape: [batch * ((context + page_size - 1) // page_size), page_size, latent_dim + rope_dim]}
  page_table: {shape: [batch, (context + page_size - 1) // page_size], dtype: int32, static: true}
  lengths: {shape: [batch], dtype: int32, static: true}
  scale: {static: true}
  # No input's shape shows where the value ends.
  latent_dim: {static: true}
outputs:
  output: {shape: [batch, q_heads, latent_dim]}
# Kernels round the attention weights, and some the scaled queries, before they multiply them.
tolerances:
  bf16: {relative: 0.02, absolute: 0.08}
  fp16: {relative: 0.003, absolute: 0.01}
bytes: batch * ((context + q_heads) * (latent_dim + rope_dim) + q_heads * latent_dim) * element_bytes
flops: 2 * batch * context * q_heads * (2 * latent_dim + rope_dim)
tf32: true
tests:
  # Libraries take only DeepSeek's widths.
  - {batch: 3, context: 37, q_heads: 16}
  - {batch: 2, context: 1001, q_heads: 16}
cases:
  # DeepSeek-V3 on 8 GPUs
  - {batch: 1, context: 2048, q_heads: 16}
  - {batch: 64, context: 2048, q_heads: 16}
  - {batch: 8, context: 2048, q_heads: 16, modes: [graph]}
  - {batch: 256, context: 2048, q_heads: 16, modes: [graph]}
  # The same with all heads on each GPU, as under data-parallel attention
  - {batch: 64, context: 2048, q_heads: 128, modes: [graph]}
families: [mla-paged, mla-paged-attention, attention]
names:
  - "*mla-paged-decode-*"
  - "*-decode-mla-kv-paged"
  - "*batchmlapagedattentionwrapper-run"
reported:
  table: generation_mla_perf
  format: bfloat16
  axes: {batch: batch_size, q_heads: num_heads}
  differences:
    - The tables state neither the widths nor `page_size`. They are shown at DeepSeek-V3's and 64.
    - They time an engine's attention layer, which may also write the new token into the cache.
adapters:
  pytorch:
    library: pytorch
    title: A gather and SDPA
    detour: copies the cache out of its pages
    calls: torch.nn.functional.scaled_dot_product_attention
    cpu: true
  flashmla:
    library: vllm
    title: vLLM's FlashMLA
    calls: vllm.third_party.flashmla.flash_mla_interface.flash_mla_with_kvcache
    supports: latent_dim == 512 and rope_dim == 64 and page_size == 64
  vllm:
    library: vllm
    title: vLLM's FlashAttention-3
    calls: vllm.vllm_flash_attn.flash_attn_varlen_func
    supports: latent_dim == 512 and rope_dim == 64
  flashinfer:
    library: flashinfer
    title: FlashInfer batch MLA
    calls: flashinfer.mla.BatchMLAPagedAttentionWrapper.run
    supports: latent_dim == 512 and rope_dim == 64
