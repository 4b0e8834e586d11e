format: kernelproof-contract
version: 1
title: Linear and cross-entropy
description: >-
  A language model's loss, from its last hidden states. It is the mean cross-entropy of
  `x @ weight.T` over the tokens whose label is not -100, of which there is at least one. A kernel
  need never hold all the logits. The training pass gives the gradients of `x` and `weight`.
axes:
  tokens: Rows. About a tenth are ignored.
  hidden: Elements in a row of `x`.
  vocab: Tokens of the vocabulary.
kind: Sampling and losses
inputs:
  x: {shape: [tokens, hidden]}
  weight: {shape: [vocab, hidden], static: true}
  labels: {shape: [tokens], dtype: int64}
outputs:
  loss: {shape: [], dtype: float32}
# Most libraries round the logits.
tolerances:
  bf16: {relative: 0.01, absolute: 0}
  fp16: {relative: 0.002, absolute: 0}
  fp32: {relative: 0.00005, absolute: 0}
tf32: true
bytes: (tokens + vocab) * hidden * element_bytes + 8 * tokens
# A kernel may skip the ignored tokens.
flops: 2 * (tokens - tokens // 10) * hidden * vocab
tests:
  - {tokens: 3, hidden: 320, vocab: 1000}
  - {tokens: 131, hidden: 256, vocab: 2048}
cases:
  # Llama-3.1-8B
  - {tokens: 4096, hidden: 4096, vocab: 128256, modes: [device]}
  # Qwen3-30B-A3B
  - {tokens: 4096, hidden: 2048, vocab: 151936, modes: [device]}
families: [loss]
names:
  - "*-linear-cross-entropy"
adapters:
  pytorch:
    library: pytorch
    title: F.linear and F.cross_entropy
    calls: torch.nn.functional.cross_entropy
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  liger:
    library: liger
    title: Liger fused_linear_cross_entropy
    calls: liger_kernel.transformers.functional.liger_fused_linear_cross_entropy
  fla:
    library: fla
    title: FLA fused_linear_cross_entropy_loss
    calls: fla.modules.fused_linear_cross_entropy.fused_linear_cross_entropy_loss
  cut_cross_entropy:
    library: cut-cross-entropy
    title: Cut Cross-Entropy linear_cross_entropy
    calls: cut_cross_entropy.linear_cross_entropy
    supports: dtype != 'fp32'
  quack:
    library: quack
    title: QuACK chunked_linear_cross_entropy
    calls: quack.linear_cross_entropy.chunked_linear_cross_entropy
    supports: dtype == 'bf16' and vocab % 128 == 0 and hidden % 8 == 0
