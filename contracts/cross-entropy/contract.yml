format: kernelproof-contract
version: 1
title: Cross-entropy
description: >-
  Each token's negative log-likelihood under its logits. Every label is a token of the vocabulary,
  and none is ignored. Logits other than the label's may be minus infinity.
axes:
  tokens: Rows.
  vocab: Elements in a row.
performs: {operation: cross_entropy}
inputs:
  logits: {shape: [tokens, vocab], overwritten: true}
  labels: {shape: [tokens], dtype: int64}
outputs:
  loss: {shape: [tokens], dtype: float32}
# PyTorch and FlagGems round the loss to the dtype of the logits.
tolerances:
  bf16: {relative: 0.01, absolute: 0.005}
  fp16: {relative: 0.002, absolute: 0.001}
  fp32: {relative: 0.00002, absolute: 0.00002}
bytes: tokens * (vocab * element_bytes + 12)
flops: 4 * tokens * vocab
tests:
  - {tokens: 129, vocab: 1000}
  - {tokens: 3, vocab: 50257}
cases:
  # Llama-3.1-8B
  - {tokens: 1, vocab: 128256}
  - {tokens: 64, vocab: 128256}
  - {tokens: 1024, vocab: 128256}
  # Qwen3-30B-A3B
  - {tokens: 1024, vocab: 151936}
families: [loss]
names:
  - "*-cross-entropy"
  - "*-cross-entropy-loss"
  - "!*-linear-*"
  # These split the vocabulary among GPUs.
  - "!*-megatron-*"
  - "!*-parallel-*"
adapters:
  pytorch:
    library: pytorch
    title: F.cross_entropy
    calls: torch.nn.functional.cross_entropy
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  liger:
    library: liger
    title: Liger cross_entropy
    calls: liger_kernel.transformers.functional.liger_cross_entropy
  fla:
    library: fla
    title: FLA cross_entropy_loss
    calls: fla.modules.fused_cross_entropy.cross_entropy_loss
  flaggems:
    library: flaggems
    title: FlagGems cross_entropy_loss
    calls: flag_gems.cross_entropy_loss
  quack:
    library: quack
    title: QuACK cross_entropy
    calls: quack.cross_entropy
    supports: vocab % 8 == 0
  liger_cute:
    library: liger
    title: Liger cross_entropy, CuTe DSL
    calls: liger_kernel.functional.cross_entropy
    language: cute_dsl
    supports: vocab % 8 == 0
