format: kernelproof-training
version: 1
gradients: [q, k, v]
# Kernels round the weights, the scores' gradient, and the output from which they take its mean.
tolerances:
  bf16: {relative: 0.03, absolute: 0.35, norm: 0.015}
  fp16: {relative: 0.004, absolute: 0.045, norm: 0.002}
tf32: true
bytes: 2 * batch * tokens * (4 * q_heads + 3 * kv_heads) * head_dim * element_bytes
# The backward has five products to the forward's two.
flops: 7 * batch * tokens * (tokens + 1) * q_heads * head_dim
cases:
  # Llama-3.1-8B
  - {batch: 1, tokens: 4096, q_heads: 32, kv_heads: 8, head_dim: 128}
  - {batch: 1, tokens: 16384, q_heads: 32, kv_heads: 8, head_dim: 128}
  # Qwen3-30B-A3B
  - {batch: 1, tokens: 4096, q_heads: 32, kv_heads: 4, head_dim: 128}
  - {batch: 1, tokens: 16384, q_heads: 32, kv_heads: 4, head_dim: 128}
# A query's gradient is what rounding leaves of large terms there, in PyTorch's own form too.
ill_conditioned: [large_scores, very_negative_scores, steep_scores, one_token]
shared_adapters: [pytorch, pytorch_flash, pytorch_cudnn, torch_compile, fla, flash_attn]
