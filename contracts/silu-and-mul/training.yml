format: kernelproof-training
version: 1
gradients: [x]
# Nothing but this backward reads a projection's output again.
overwritten: [x]
tolerances:
  bf16: {relative: 0.03, absolute: 0.01, norm: 0.008}
  fp16: {relative: 0.004, absolute: 0.002, norm: 0.0012}
  fp32: {relative: 0.0001, absolute: 0.0001, norm: 0.00002}
bytes: 8 * tokens * intermediate * element_bytes
flops: 15 * tokens * intermediate
cases:
  # Llama-3.1-8B
  - {tokens: 4096, intermediate: 14336}
  - {tokens: 16384, intermediate: 14336}
  # Qwen3-30B-A3B, with a row for each of a token's 8 experts
  - {tokens: 32768, intermediate: 768}
  - {tokens: 131072, intermediate: 768}
shared_adapters: [pytorch, torch_compile, liger, fla]
adapters:
  pytorch_training:
    library: pytorch
    title: F.silu and mul, out of place
    calls: torch.nn.functional.silu
    cpu: true
  liger_in_place:
    library: liger
    title: Liger fused gate-up SiLU, gradient in place
    calls: liger_kernel.ops.LigerFusedGateUpSiLUMulFunction
    supports: intermediate <= 65536
