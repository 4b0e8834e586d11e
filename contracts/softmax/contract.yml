format: kernelproof-contract
version: 1
title: Softmax
description: >-
  Turns each row of logits into probabilities. Logits may be minus infinity, but not a whole row of
  them.
axes:
  tokens: Rows.
  vocab: Elements in a row. For a router, its experts.
performs: {operation: row_softmax, axes: {vocab: scores}}
inputs:
  logits: {shape: [tokens, vocab]}
outputs:
  probabilities: {shape: [tokens, vocab]}
tolerances:
  bf16: {relative: 0.02, absolute: 0.0001}
  fp16: {relative: 0.003, absolute: 0.001}
  fp32: {relative: 0.0001, absolute: 0.000001}
bytes: 2 * tokens * vocab * element_bytes
flops: 5 * tokens * vocab
tests:
  - {tokens: 129, vocab: 1000}
  - {tokens: 3, vocab: 50257}
cases:
  # Llama-3.1-8B
  - {tokens: 1, vocab: 128256}
  - {tokens: 64, vocab: 128256}
  - {tokens: 1024, vocab: 128256}
  # Qwen3-30B-A3B
  - {tokens: 1, vocab: 151936}
  - {tokens: 64, vocab: 151936}
  # Both, in float32, as a sampler needs them
  - {tokens: 1, vocab: 128256, dtype: fp32}
  - {tokens: 64, vocab: 128256, dtype: fp32}
  - {tokens: 1, vocab: 151936, dtype: fp32}
  - {tokens: 64, vocab: 151936, dtype: fp32}
  # Qwen3-30B-A3B's router
  - {tokens: 1, vocab: 128}
  - {tokens: 64, vocab: 128}
  - {tokens: 8192, vocab: 128}
  # More of Llama-3.1-8B
  - {tokens: 8, vocab: 128256, dtype: fp32, modes: [graph]}
  - {tokens: 256, vocab: 128256, dtype: fp32, modes: [graph]}
  # More of Qwen3-30B-A3B
  - {tokens: 8, vocab: 151936, dtype: fp32, modes: [graph]}
  - {tokens: 256, vocab: 151936, dtype: fp32, modes: [graph]}
  # gpt-oss-120b
  - {tokens: 1, vocab: 201088, dtype: fp32, modes: [graph]}
  - {tokens: 8, vocab: 201088, dtype: fp32, modes: [graph]}
  - {tokens: 64, vocab: 201088, dtype: fp32, modes: [graph]}
  - {tokens: 256, vocab: 201088, dtype: fp32, modes: [graph]}
  # DeepSeek-V3 on 8 GPUs
  - {tokens: 1, vocab: 129280, dtype: fp32, modes: [graph]}
  - {tokens: 8, vocab: 129280, dtype: fp32, modes: [graph]}
  - {tokens: 64, vocab: 129280, dtype: fp32, modes: [graph]}
  - {tokens: 256, vocab: 129280, dtype: fp32, modes: [graph]}
families: [softmax]
names:
  - "*softmax*"
adapters:
  pytorch:
    library: pytorch
    title: torch.softmax
    calls: torch.softmax
    cpu: true
  torch_compile:
    library: torch-compile
    title: torch.compile
    calls: torch.compile
  flashinfer:
    library: flashinfer
    title: FlashInfer softmax
    calls: flashinfer.sampling.softmax
  liger:
    library: liger
    title: Liger softmax
    calls: liger_kernel.transformers.functional.liger_softmax
  flaggems:
    library: flaggems
    title: FlagGems softmax
    calls: flag_gems.softmax
  tilegym:
    library: tilegym
    title: TileGym softmax
    calls: tilegym.ops.ops.softmax
  kernelproof:
    library: kernelproof
    title: Triton, one program for each row
    calls: triton.jit
  quack:
    library: quack
    title: QuACK softmax
    calls: quack.softmax
    supports: vocab % 8 == 0
  liger_cute:
    library: liger
    title: Liger softmax, CuTe DSL
    calls: liger_kernel.functional.softmax
    language: cute_dsl
    supports: vocab % 8 == 0 and vocab <= 32768
