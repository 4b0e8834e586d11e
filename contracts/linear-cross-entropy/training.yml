format: kernelproof-training
version: 1
gradients: [x, weight]
# Libraries round the logits and add chunks in 16 bits. Cut Cross-Entropy skips unlikely tokens.
# In fp16 these gradients would underflow, unless the loss were scaled.
tolerances:
  bf16: {relative: 0.04, absolute: 0.25, norm: 0.025}
  fp32: {relative: 0.0002, absolute: 0.0005, norm: 0.0001}
tf32: true
bytes: 2 * (tokens + vocab) * hidden * element_bytes + 8 * tokens
# Three products. A kernel may skip the ignored tokens.
flops: 6 * (tokens - tokens // 10) * hidden * vocab
cases:
  # Llama-3.1-8B
  - {tokens: 4096, hidden: 4096, vocab: 128256}
  - {tokens: 16384, hidden: 4096, vocab: 128256}
  # Qwen3-30B-A3B
  - {tokens: 4096, hidden: 2048, vocab: 151936}
  - {tokens: 16384, hidden: 2048, vocab: 151936}
adapters:
  liger_large_chunks:
    library: liger
    title: Liger fused_linear_cross_entropy, large chunks
    calls: liger_kernel.transformers.functional.liger_fused_linear_cross_entropy
  quack_small_chunks:
    library: quack
    title: QuACK chunked_linear_cross_entropy, small chunks
    calls: quack.linear_cross_entropy.chunked_linear_cross_entropy
    supports: dtype == 'bf16' and vocab % 128 == 0 and hidden % 8 == 0
