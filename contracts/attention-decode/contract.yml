format: kernelproof-contract
version: 1
title: Paged decode attention
description: >-
  One new token of each sequence attends to its keys and values, which lie in shuffled pages. Scores
  are divided by the root of head_dim. Every length equals `context`, unless `lengths` is mixed. A
  last page may be partly filled, and the rest of it must be ignored. Sequences may share pages. An
  fp8 cache holds keys and values divided by their scales, and the queries keep their precision.
axes:
  batch: Sequences.
  context: Cached tokens in each sequence, or in the longest.
  q_heads: Query heads.
  kv_heads: Key and value heads. Each serves a run of neighbouring query heads.
  head_dim: Elements in a head.
  page_size: Tokens in a page.
  lengths:
    meaning: Whether the sequences are equally long, or range from one token to `context`.
    choices: [equal, mixed]
    default: equal
    opt_in: true
  window:
    meaning: How many of the latest tokens a query sees, itself included. 0 is all.
    default: 0
    opt_in: true
  sinks:
    meaning: Whether each head has one more score, which takes a share of the softmax and has no value.
    choices: [none, learned]
    default: none
    opt_in: true
  cache:
    meaning: The cache's number format. `same` is the case's dtype.
    choices: [same, fp8]
    default: same
    opt_in: true
performs: {operation: decode_attention}
inputs:
  q: {shape: [batch, q_heads, head_dim]}
  k_cache:
    shape: [batch * ((context + page_size - 1) // page_size), page_size, kv_heads, head_dim]
    dtype: float8_e4m3fn
    dtype_when: cache == 'fp8'
  v_cache:
    shape: [batch * ((context + page_size - 1) // page_size), page_size, kv_heads, head_dim]
    dtype: float8_e4m3fn
    dtype_when: cache == 'fp8'
  page_table: {shape: [batch, (context + page_size - 1) // page_size], dtype: int32, static: true}
  lengths: {shape: [batch], dtype: int32, static: true}
  window: {static: true, when: window > 0}
  sinks: {shape: [q_heads], dtype: float32, static: true, when: sinks == 'learned'}
  k_scale: {static: true, when: cache == 'fp8'}
  v_scale: {static: true, when: cache == 'fp8'}
outputs:
  output: {shape: [batch, q_heads, head_dim]}
# Kernels round the attention weights, and some the scaled queries, before they multiply them.
tolerances:
  bf16: {relative: 0.02, absolute: 0.08}
  fp16: {relative: 0.003, absolute: 0.01}
bytes: >-
  2 * batch * q_heads * head_dim * element_bytes
  + 2 * kv_heads * head_dim * (1 if cache == 'fp8' else element_bytes)
  * (min(context, window) if window > 0 else context)
  * ((batch + 1) / 2 if lengths == 'mixed' else batch)
flops: >-
  4 * q_heads * head_dim * (min(context, window) if window > 0 else context)
  * ((batch + 1) / 2 if lengths == 'mixed' else batch)
tf32: true
requires: [q_heads % kv_heads == 0]
tests:
  # Libraries compile anew for each head_dim, so the tests keep that of the cases.
  - {batch: 3, context: 37, q_heads: 12, kv_heads: 3, head_dim: 128, page_size: 16}
  - {batch: 2, context: 1001, q_heads: 8, kv_heads: 1, head_dim: 128, page_size: 16}
  - {batch: 5, context: 333, q_heads: 8, kv_heads: 2, head_dim: 128, page_size: 16, lengths: mixed}
  - {batch: 5, context: 333, q_heads: 8, kv_heads: 2, head_dim: 128, page_size: 16, lengths: mixed, window: 100}
  - {batch: 2, context: 333, q_heads: 8, kv_heads: 2, head_dim: 128, page_size: 16, cache: fp8}
  - {batch: 2, context: 333, q_heads: 16, kv_heads: 2, head_dim: 64, page_size: 16, window: 100, sinks: learned}
cases:
  # Llama-3.1-8B
  - {batch: 1, context: 2048, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16}
  - {batch: 1, context: 8192, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16}
  - {batch: 64, context: 2048, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16}
  # Qwen3-30B-A3B
  - {batch: 1, context: 2048, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16}
  - {batch: 64, context: 2048, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16}
  # More of Llama-3.1-8B
  - {batch: 8, context: 2048, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 256, context: 2048, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  # More of Qwen3-30B-A3B
  - {batch: 8, context: 2048, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 256, context: 2048, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  # Short and long contexts of both, so that plans have estimates between them
  - {batch: 1, context: 128, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 8, context: 128, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 64, context: 128, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 256, context: 128, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 1, context: 32768, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 8, context: 32768, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 64, context: 8192, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 1, context: 128, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 8, context: 128, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 64, context: 128, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 256, context: 128, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 1, context: 32768, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 8, context: 32768, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 64, context: 8192, q_heads: 32, kv_heads: 4, head_dim: 128, page_size: 16, modes: [graph]}
  # Qwen3-32B-FP8
  - {batch: 1, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 8, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 64, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 256, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 128, page_size: 16, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs
  - {batch: 1, context: 2048, q_heads: 16, kv_heads: 2, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 8, context: 2048, q_heads: 16, kv_heads: 2, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 64, context: 2048, q_heads: 16, kv_heads: 2, head_dim: 128, page_size: 16, modes: [graph]}
  - {batch: 256, context: 2048, q_heads: 16, kv_heads: 2, head_dim: 128, page_size: 16, modes: [graph]}
  # gpt-oss-120b, whose layers take turns
  - {batch: 1, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 64, page_size: 16, sinks: learned, modes: [graph]}
  - {batch: 8, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 64, page_size: 16, sinks: learned, modes: [graph]}
  - {batch: 64, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 64, page_size: 16, sinks: learned, modes: [graph]}
  - {batch: 256, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 64, page_size: 16, sinks: learned, modes: [graph]}
  - {batch: 1, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 64, page_size: 16, sinks: learned, window: 128, modes: [graph]}
  - {batch: 8, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 64, page_size: 16, sinks: learned, window: 128, modes: [graph]}
  - {batch: 64, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 64, page_size: 16, sinks: learned, window: 128, modes: [graph]}
  - {batch: 256, context: 2048, q_heads: 64, kv_heads: 8, head_dim: 64, page_size: 16, sinks: learned, window: 128, modes: [graph]}
  # Each other option, with the heads of Llama-3.1-8B
  - {batch: 64, context: 4096, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, lengths: mixed, modes: [graph]}
  - {batch: 64, context: 2048, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, window: 1024, modes: [graph]}
  - {batch: 64, context: 2048, q_heads: 32, kv_heads: 8, head_dim: 128, page_size: 16, cache: fp8, modes: [graph]}
families: [gqa-paged, gqa-paged-attention, attention]
names:
  - "*gqa-paged-decode-*"
  - "*-batchdecodewithpagedkvcachewrapper-run"
  - "*-decode-attention-kv-paged"
  - "*-paged-attention"
reported:
  table: generation_attention_perf
  format: bfloat16
  axes: {batch: batch_size, q_heads: num_heads, kv_heads: num_key_value_heads}
  where: {window_size: 0}
  adapted: {vllm_flashinfer_fidecode: flashinfer_tensor_cores}
  lineages:
    flashinfer: library/flashinfer/flashinfer.decode.BatchDecodeWithPagedKVCacheWrapper.run
    trtllm_mha: library/flashinfer/flashinfer.decode.trtllm_batch_decode_with_kv_cache
    vllm_flashinfer_trtllmdecode: library/flashinfer/flashinfer.decode.trtllm_batch_decode_with_kv_cache
  differences:
    - The time includes writing the new token's key and value into the cache.
    - TensorRT-LLM's `torch_flow` also applies rotary embeddings.
    - The tables do not state `page_size`. It is what the collectors set at commit 095f58a.
    - Rows with a sliding window are left out.
adapters:
  pytorch:
    library: pytorch
    title: A gather and SDPA
    detour: copies the cache out of its pages
    calls: torch.nn.functional.scaled_dot_product_attention
    cpu: true
  flashinfer_tensor_cores:
    library: flashinfer
    title: FlashInfer batch decode, tensor cores (fa2)
    calls: flashinfer.decode.BatchDecodeWithPagedKVCacheWrapper.run
    supports: head_dim in (64, 128, 256)
  flashinfer_cuda_cores:
    library: flashinfer
    title: FlashInfer batch decode, CUDA cores
    calls: flashinfer.decode.BatchDecodeWithPagedKVCacheWrapper.run
    supports: head_dim in (64, 128, 256) and q_heads // kv_heads in (1, 2, 3, 4, 8)
  flaggems:
    library: flaggems
    title: FlagGems flash_attn_varlen_func
    calls: flag_gems.flash_attn_varlen_func
    supports: head_dim <= 256 and head_dim % 8 == 0
  tilegym:
    library: tilegym
    title: TileGym decode_attention_kv_paged
    calls: tilegym.suites.flashinfer.ops.decode_attention_kv_paged
    lineage: library/tilegym/flashinfer.attention.decode_attention_kv_paged/cutile
    supports: head_dim & (head_dim - 1) == 0
  vllm:
    library: vllm
    title: vLLM's FlashAttention-3
    calls: vllm.vllm_flash_attn.flash_attn_varlen_func
    supports: head_dim <= 256 and head_dim % 8 == 0 and (sinks == 'none' or (dtype == 'bf16' and q_heads <= 64))
  flash_attn:
    library: flash-attn
    title: FlashAttention-4
    calls: flash_attn.cute.flash_attn_varlen_func
    supports: head_dim in (64, 128, 256)
  flashinfer_xqa:
    library: flashinfer
    title: FlashInfer XQA
    calls: flashinfer.decode.xqa_batch_decode_with_kv_cache
    supports: head_dim in (64, 128, 256) and page_size in (16, 32, 64, 128) and q_heads // kv_heads <= 16
  flashinfer_fa3:
    library: flashinfer
    title: FlashInfer batch decode, tensor cores (fa3)
    calls: flashinfer.decode.BatchDecodeWithPagedKVCacheWrapper.run
    supports: head_dim in (64, 128, 256)
  pytorch_flex:
    library: pytorch
    title: FlexAttention over the pages
    calls: torch.nn.attention.flex_attention.flex_attention
    supports: head_dim >= 16 and page_size in (16, 32, 64, 128) and q_heads // kv_heads in (1, 2, 4, 8, 16)
    language: triton
  kernelproof:
    library: kernelproof
    title: Triton, with each sequence split among programs
    calls: triton.jit
    supports: head_dim in (16, 32, 64, 128, 256) and q_heads <= 64 * kv_heads
