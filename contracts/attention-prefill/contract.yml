format: kernelproof-contract
version: 1
title: Prefill attention
description: >-
  Grouped-query attention over prompts, which is causal unless `mask` is none. Scores are divided by
  the root of head_dim. With mixed lengths, the batch's tokens lie end to end with no padding, and
  `starts` says where each prompt begins and where the last ends.
axes:
  batch: Prompts.
  tokens: Tokens in each prompt, or their mean if lengths are mixed.
  q_heads: Query heads.
  kv_heads: Key and value heads. Each serves a run of neighbouring query heads.
  head_dim: Elements in a head.
  window:
    meaning: How many of the latest tokens a query sees, itself included. 0 is all.
    default: 0
    opt_in: true
  sinks:
    meaning: Whether each head has one more score, which takes a share of the softmax and has no value.
    choices: [none, learned]
    default: none
    opt_in: true
  mask:
    meaning: Whether later tokens are hidden.
    choices: [causal, none]
    default: causal
    opt_in: true
  prefix:
    meaning: Cached tokens before the queries. They have keys and values, and no output.
    default: 0
    opt_in: true
  value_dim:
    meaning: Elements in a head of the values. 0 is head_dim.
    default: 0
    opt_in: true
  lengths:
    meaning: Whether the prompts are equally long, or range up to twice `tokens`.
    choices: [equal, mixed]
    default: equal
    opt_in: true
performs: {operation: prefill_attention}
inputs:
  q: {shape: [batch, tokens, q_heads, head_dim]}
  k: {shape: [batch, prefix + tokens, kv_heads, head_dim]}
  v: {shape: [batch, prefix + tokens, kv_heads, value_dim if value_dim > 0 else head_dim]}
  window: {static: true, when: window > 0}
  sinks: {shape: [q_heads], dtype: float32, static: true, when: sinks == 'learned'}
  mask: {static: true, when: mask == 'none'}
  starts: {shape: [batch + 1], dtype: int32, static: true, when: lengths == 'mixed'}
outputs:
  output: {shape: [batch, tokens, q_heads, value_dim if value_dim > 0 else head_dim]}
# Kernels round the attention weights, and some the scaled queries, before they multiply them.
tolerances:
  bf16: {relative: 0.02, absolute: 0.08}
  fp16: {relative: 0.003, absolute: 0.01}
bytes: >-
  batch * (head_dim + (value_dim if value_dim > 0 else head_dim)) * element_bytes
  * (tokens * (q_heads + kv_heads) + (min(prefix, window - 1) if window > 0 else prefix) * kv_heads)
# The long factor is twice the pairs of a query and a key. Mixed lengths have up to a third more.
flops: >-
  batch * q_heads * (head_dim + (value_dim if value_dim > 0 else head_dim))
  * (2 * tokens * (prefix + tokens) if mask == 'none'
  else tokens * (2 * prefix + tokens + 1) if window == 0
  else 2 * tokens * window - max(window - prefix, 0) * (window - prefix - 1)
  + max(window - prefix - tokens, 0) * (window - prefix - tokens - 1))
  * ((4 - 1 / batch ** 2) / 3 if lengths == 'mixed' and window == 0 else 1)
tf32: true
requires:
  - q_heads % kv_heads == 0
  - window == 0 or mask == 'causal'
  - lengths == 'equal' or (prefix == 0 and tokens >= batch)
tests:
  # Libraries compile anew for each head_dim, so the tests keep that of the cases.
  - {batch: 1, tokens: 333, q_heads: 12, kv_heads: 3, head_dim: 128}
  - {batch: 2, tokens: 141, q_heads: 8, kv_heads: 1, head_dim: 128}
  - {batch: 2, tokens: 141, q_heads: 12, kv_heads: 3, head_dim: 128, window: 50}
  - {batch: 2, tokens: 141, q_heads: 12, kv_heads: 3, head_dim: 128, sinks: learned}
  - {batch: 2, tokens: 141, q_heads: 12, kv_heads: 3, head_dim: 128, mask: none}
  - {batch: 1, tokens: 141, q_heads: 12, kv_heads: 3, head_dim: 128, prefix: 77}
  - {batch: 3, tokens: 141, q_heads: 12, kv_heads: 3, head_dim: 128, lengths: mixed}
  - {batch: 1, tokens: 141, q_heads: 4, kv_heads: 4, head_dim: 192, value_dim: 128}
  - {batch: 2, tokens: 141, q_heads: 8, kv_heads: 1, head_dim: 64, window: 50, sinks: learned, prefix: 77}
cases:
  # Llama-3.1-8B
  - {batch: 1, tokens: 512, q_heads: 32, kv_heads: 8, head_dim: 128}
  - {batch: 1, tokens: 2048, q_heads: 32, kv_heads: 8, head_dim: 128}
  - {batch: 1, tokens: 8192, q_heads: 32, kv_heads: 8, head_dim: 128}
  # Qwen3-30B-A3B
  - {batch: 1, tokens: 512, q_heads: 32, kv_heads: 4, head_dim: 128}
  - {batch: 1, tokens: 8192, q_heads: 32, kv_heads: 4, head_dim: 128}
  # Qwen3-32B-FP8
  - {batch: 1, tokens: 8192, q_heads: 64, kv_heads: 8, head_dim: 128, modes: [graph]}
  # Llama-3.3-70B on 4 GPUs
  - {batch: 1, tokens: 8192, q_heads: 16, kv_heads: 2, head_dim: 128, modes: [graph]}
  # gpt-oss-120b, whose layers take turns
  - {batch: 1, tokens: 8192, q_heads: 64, kv_heads: 8, head_dim: 64, sinks: learned, modes: [graph]}
  - {batch: 1, tokens: 8192, q_heads: 64, kv_heads: 8, head_dim: 64, sinks: learned, window: 128, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs
  - {batch: 1, tokens: 8192, q_heads: 16, kv_heads: 16, head_dim: 192, value_dim: 128, modes: [graph]}
  # Each other option, with the heads of Llama-3.1-8B
  - {batch: 1, tokens: 8192, q_heads: 32, kv_heads: 8, head_dim: 128, window: 1024, modes: [graph]}
  - {batch: 1, tokens: 2048, q_heads: 32, kv_heads: 8, head_dim: 128, mask: none, modes: [graph]}
  - {batch: 1, tokens: 2048, q_heads: 32, kv_heads: 8, head_dim: 128, prefix: 6144, modes: [graph]}
  - {batch: 8, tokens: 1024, q_heads: 32, kv_heads: 8, head_dim: 128, lengths: mixed, modes: [graph]}
families: [attention, gqa-ragged, gqa-ragged-attention]
names:
  - "*gqa-ragged-prefill-causal-*"
  - "*-single-prefill-with-kv-cache"
  - "*raggedkvcachewrapper-run"
  - "*-fmha"
  - "*-flash-attn[234]"
reported:
  table: context_attention_perf
  format: bfloat16
  axes: {batch: batch_size, tokens: isl, q_heads: num_heads, kv_heads: num_key_value_heads}
  where: {window_size: 0, step: 0}
  lineages:
    trtllm_mha: library/flashinfer/flashinfer.prefill.trtllm_batch_context_with_kv_cache
    vllm_flashinfer_trtllmprefill: library/flashinfer/flashinfer.prefill.trtllm_batch_context_with_kv_cache
    vllm_flashinfer_fiprefill: library/flashinfer/flashinfer.prefill.BatchPrefillWithPagedKVCacheWrapper.run
    vllm_flashinfer_trtllmdecode: library/flashinfer/flashinfer.decode.trtllm_batch_decode_with_kv_cache
  differences:
    - The time includes writing the keys and values into a paged cache.
    - TensorRT-LLM's `torch_flow` also applies rotary embeddings.
    - Rows with a sliding window are left out.
adapters:
  pytorch:
    library: pytorch
    title: SDPA, default back end
    calls: torch.nn.functional.scaled_dot_product_attention
    cpu: true
  pytorch_flash:
    library: pytorch
    title: SDPA, FlashAttention
    calls: torch.nn.functional.scaled_dot_product_attention
    supports: head_dim <= 256
  pytorch_cudnn:
    library: pytorch
    title: SDPA, cuDNN
    calls: torch.nn.functional.scaled_dot_product_attention
    supports: head_dim <= 256 and head_dim % 8 == 0 and tokens > 1
  pytorch_efficient:
    library: pytorch
    title: SDPA, memory-efficient
    calls: torch.nn.functional.scaled_dot_product_attention
    supports: head_dim % 8 == 0
  torch_compile:
    library: torch-compile
    title: FlexAttention
    calls: torch.nn.attention.flex_attention.flex_attention
    supports: head_dim >= 16
  flashinfer_fa2:
    library: flashinfer
    title: FlashInfer single prefill, fa2
    calls: flashinfer.prefill.single_prefill_with_kv_cache
    supports: batch == 1 and head_dim in (64, 128, 256)
  flashinfer_fa3:
    library: flashinfer
    title: FlashInfer single prefill, fa3
    calls: flashinfer.prefill.single_prefill_with_kv_cache
    supports: batch == 1 and (head_dim in (64, 128, 256) if value_dim == 0 else head_dim == 192 and value_dim == 128)
  fla:
    library: fla
    title: FLA parallel_attn
    calls: fla.ops.attn.parallel_attn
    supports: head_dim <= 256
  flaggems:
    library: flaggems
    title: FlagGems flash_attention_forward, without split KV
    calls: flag_gems.flash_attention_forward
    supports: head_dim <= 256
  tilegym:
    library: tilegym
    title: TileGym prefill_attention_kv_ragged
    calls: tilegym.suites.flashinfer.ops.prefill_attention_kv_ragged
    lineage: library/tilegym/flashinfer.attention.prefill_attention_kv_ragged/cutile
    supports: head_dim & (head_dim - 1) == 0 if value_dim == 0 else head_dim == 192 and value_dim == 128
  flash_attn:
    library: flash-attn
    title: FlashAttention-4
    calls: flash_attn.cute.flash_attn_func
    supports: head_dim <= 256 and head_dim % 8 == 0
  vllm:
    library: vllm
    title: vLLM's FlashAttention-3
    calls: vllm.vllm_flash_attn.flash_attn_varlen_func
    supports: >-
      head_dim <= 256 and head_dim % 8 == 0
      and (value_dim == 0 or (head_dim == 192 and value_dim == 128))
      and (sinks == 'none' or (dtype == 'bf16' and q_heads <= 64 and value_dim == 0))
  pytorch_varlen:
    library: pytorch
    title: varlen_attn
    calls: torch.nn.attention.varlen.varlen_attn
    supports: head_dim <= 256 and head_dim % 8 == 0
