format: kernelproof-training
version: 1
gradients: [x, weight]
tolerances:
  bf16: {relative: 0.02, absolute: 0.05, norm: 0.008}
  fp16: {relative: 0.003, absolute: 0.007, norm: 0.0012}
  fp32: {relative: 0.0001, absolute: 0.0001, norm: 0.00005}
bytes: (5 * tokens + 3) * hidden * element_bytes
flops: 13 * tokens * hidden
cases:
  # Llama-3.1-8B
  - {tokens: 4096, hidden: 4096}
  - {tokens: 16384, hidden: 4096}
  # Qwen3-30B-A3B
  - {tokens: 4096, hidden: 2048}
  - {tokens: 16384, hidden: 2048}
  # Its norm of 32 query heads
  - {tokens: 131072, hidden: 128}
  - {tokens: 524288, hidden: 128}
# One sum, which may cancel, is nearly all of the weight's gradient there.
ill_conditioned: [outliers]
shared_adapters: [pytorch, torch_compile, liger, liger_cute, fla, quack]
