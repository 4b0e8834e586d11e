format: kernelproof-training
version: 1
gradients: [logits]
# PyTorch rounds each log-probability, which moves a small probability by up to 6% in bf16.
tolerances:
  bf16: {relative: 0.08, absolute: 0.002, norm: 0.01}
  fp16: {relative: 0.012, absolute: 0.001, norm: 0.0015}
  fp32: {relative: 0.0002, absolute: 0.0001, norm: 0.0001}
bytes: tokens * (2 * vocab * element_bytes + 16)
flops: 7 * tokens * vocab
# At 16,384 tokens the judge's copies of the logits and of their gradient would fill 80 GB.
cases:
  # Llama-3.1-8B
  - {tokens: 4096, vocab: 128256}
  # Qwen3-30B-A3B
  - {tokens: 4096, vocab: 151936}
# Near 60,000, float32 holds the logarithm of a sum only to 0.004.
ill_conditioned: [very_negative]
shared_adapters: [pytorch, torch_compile, liger, liger_cute, fla, quack]
adapters:
  liger_in_place:
    library: liger
    title: Liger cross_entropy, gradient in place
    calls: liger_kernel.transformers.functional.liger_cross_entropy
  fla_in_place:
    library: fla
    title: FLA cross_entropy_loss, gradient in place
    calls: fla.modules.fused_cross_entropy.cross_entropy_loss
