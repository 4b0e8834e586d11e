format: kernelproof-training
version: 1
gradients: [x]
# Nothing but this backward reads a projection's output again.
overwritten: [x]
# The slope is 0 near a gate of -0.75, where its two terms cancel.
tolerances:
  bf16: {relative: 0.03, absolute: 0.03, norm: 0.008}
  fp16: {relative: 0.004, absolute: 0.03, norm: 0.002}
  fp32: {relative: 0.0001, absolute: 0.0002, norm: 0.00002}
bytes: 8 * tokens * intermediate * element_bytes
flops: 27 * tokens * intermediate
cases:
  # Gemma-2-9B, which is as wide as Llama-3.1-8B
  - {tokens: 4096, intermediate: 14336}
  - {tokens: 16384, intermediate: 14336}
shared_adapters: [pytorch, torch_compile, liger]
