format: kernelproof-training
version: 1
gradients: [x, weight, bias]
tolerances:
  bf16: {relative: 0.02, absolute: 0.05, norm: 0.008}
  fp16: {relative: 0.003, absolute: 0.007, norm: 0.0012}
  fp32: {relative: 0.0001, absolute: 0.0001, norm: 0.00005}
bytes: (5 * tokens + 5) * hidden * element_bytes
flops: 20 * tokens * hidden
cases:
  # Llama-3.1-8B
  - {tokens: 4096, hidden: 4096}
  - {tokens: 16384, hidden: 4096}
  # Qwen3-30B-A3B
  - {tokens: 4096, hidden: 2048}
  - {tokens: 16384, hidden: 2048}
# The weight's gradient is one sum that may cancel there, or is 0.
ill_conditioned: [outliers, equal_values]
shared_adapters: [pytorch, torch_compile, liger, liger_cute, fla]
adapters:
  pytorch_float32:
    library: pytorch
    title: F.layer_norm in float32, as under autocast
    calls: torch.nn.functional.layer_norm
    cpu: true
  quack_training:
    library: quack
    title: QuACK layernorm_fwd and layernorm_bwd
    calls: quack.rmsnorm.layernorm_bwd
    supports: hidden % 8 == 0
