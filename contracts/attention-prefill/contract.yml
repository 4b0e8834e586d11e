format: kernelproof-contract
version: 1
title: Prefill attention
description: Causal, grouped-query attention over whole prompts. Scores are divided by the root of head_dim.
axes:
  batch: Prompts.
  tokens: Tokens in each prompt.
  q_heads: Query heads.
  kv_heads: Key and value heads. Each serves a run of neighbouring query heads.
  head_dim: Elements in a head.
performs: {operation: prefill_attention}
inputs:
  q: {shape: [batch, tokens, q_heads, head_dim]}
  k: {shape: [batch, tokens, kv_heads, head_dim]}
  v: {shape: [batch, tokens, kv_heads, head_dim]}
outputs:
  output: {shape: [batch, tokens, q_heads, head_dim]}
# Kernels round the attention weights, and some the scaled queries, before they multiply them.
tolerances:
  bf16: {relative: 0.02, absolute: 0.08}
  fp16: {relative: 0.003, absolute: 0.01}
bytes: 2 * batch * tokens * (q_heads + kv_heads) * head_dim * element_bytes
flops: 2 * batch * tokens * (tokens + 1) * q_heads * head_dim
tf32: true
requires: [q_heads % kv_heads == 0]
tests:
  # Libraries compile anew for each head_dim, so the tests keep that of the cases.
  - {batch: 1, tokens: 333, q_heads: 12, kv_heads: 3, head_dim: 128}
  - {batch: 2, tokens: 141, q_heads: 8, kv_heads: 1, head_dim: 128}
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
    supports: batch == 1 and head_dim in (64, 128, 256)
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
    title: TileGym fmha
    calls: tilegym.ops.ops.fmha
    supports: head_dim & (head_dim - 1) == 0
  flash_attn:
    library: flash-attn
    title: FlashAttention-4
    calls: flash_attn.cute.flash_attn_func
    supports: head_dim <= 256 and head_dim % 8 == 0
  vllm:
    library: vllm
    title: vLLM's FlashAttention-3
    calls: vllm.vllm_flash_attn.flash_attn_varlen_func
    supports: head_dim <= 256 and head_dim % 8 == 0
