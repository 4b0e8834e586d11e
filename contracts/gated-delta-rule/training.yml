format: kernelproof-training
version: 1
gradients: [q, k, v, g, beta, initial_state]
# The gradient of `g` is a running sum of rounded terms that mostly cancel.
tolerances:
  bf16: {relative: 0.03, absolute: 0.4, norm: 0.03}
  fp16: {relative: 0.005, absolute: 0.1, norm: 0.008}
bytes: >-
  batch * head_dim * (tokens * (6 * k_heads + 5 * v_heads) * element_bytes + 20 * v_heads * head_dim)
flops: 18 * batch * tokens * v_heads * head_dim * head_dim
cases:
  # Qwen3-Next-80B-A3B
  - {batch: 1, tokens: 4096, k_heads: 16, v_heads: 32, head_dim: 128}
  - {batch: 1, tokens: 16384, k_heads: 16, v_heads: 32, head_dim: 128}
# The gradient of `g` is nearly 0 there, and is what rounding leaves of larger terms.
ill_conditioned: [fast_decay]
shared_adapters: [fla_chunk]
adapters:
  pytorch_training:
    library: pytorch
    title: Products and a triangular solve, in float32
    calls: torch.linalg.solve_triangular
    cpu: true
