format: kernelproof-training
version: 1
gradients: [q, k]
# Two rounded products of rounded angles can cancel, as in the forward pass.
tolerances:
  bf16: {relative: 0.02, absolute: 0.06, norm: 0.008}
  fp16: {relative: 0.003, absolute: 0.008, norm: 0.0012}
  fp32: {relative: 0.00001, absolute: 0.00001, norm: 0.00001}
bytes: 2 * tokens * (2 * (q_heads + kv_heads) + 1) * head_dim * element_bytes
flops: 6 * tokens * (q_heads + kv_heads) * head_dim
cases:
  # Llama-3.1-8B
  - {tokens: 4096, q_heads: 32, kv_heads: 8, head_dim: 128}
  - {tokens: 16384, q_heads: 32, kv_heads: 8, head_dim: 128}
  # Qwen3-30B-A3B
  - {tokens: 4096, q_heads: 32, kv_heads: 4, head_dim: 128}
  - {tokens: 16384, q_heads: 32, kv_heads: 4, head_dim: 128}
shared_adapters: [pytorch, torch_compile, liger]
adapters:
  pytorch_training:
    library: pytorch
    title: mul and cat
    calls: torch.cat
    cpu: true
  liger_training:
    library: liger
    title: Liger rope, with no copy of the gradient
    calls: liger_kernel.transformers.functional.liger_rope
  fla_training:
    library: fla
    title: FLA rotary_embedding, out of place
    calls: fla.modules.rotary.rotary_embedding
    supports: head_dim <= 256
  quack_training:
    library: quack
    title: QuACK apply_rotary_emb
    calls: quack.rotary.apply_rotary_emb
    supports: head_dim % 16 == 0 and head_dim <= 512
