format: kernelproof-training
version: 1
gradients: [x, expert_weights, w_gate_up, w_down]
# Libraries round after each product, and add a token's experts in 16 bits.
tolerances:
  bf16: {relative: 0.03, absolute: 0.15, norm: 0.015}
  fp16: {relative: 0.004, absolute: 0.02, norm: 0.002}
tf32: true
# Every expert's gradient is written. Its weights are read twice, if a token visits it.
bytes: >-
  (3 * hidden * intermediate * (experts + 2 * min(experts, tokens * top_k))
  + 5 * tokens * hidden) * element_bytes
flops: 18 * tokens * top_k * hidden * intermediate
cases:
  # Qwen3-30B-A3B
  - {tokens: 4096, hidden: 2048, intermediate: 768, experts: 128, top_k: 8}
  - {tokens: 16384, hidden: 2048, intermediate: 768, experts: 128, top_k: 8}
shared_adapters: [pytorch, torch_compile, liger]
