version: 0.26.0
kernels:
  - adapter: flashinfer
    architectures: [sm_90]
    when: m < 32 and dtype == 'bf16' and n % 64 == 0
    note: vLLM has this kernel quantize the activations too.
    source: model_executor/kernels/linear/scaled_mm/flashinfer.py
  - adapter: deep_gemm
    architectures: [sm_90]
    when: dtype == 'bf16' and n % 64 == 0
    source: model_executor/kernels/linear/__init__.py
  - adapter: vllm
    architectures: [sm_90]
    source: model_executor/kernels/linear/__init__.py
  - adapter: deep_gemm
    option: --linear-backend deep_gemm
    architectures: [sm_90]
    source: model_executor/kernels/linear/__init__.py
  - adapter: vllm
    option: --linear-backend cutlass
    architectures: [sm_90]
    source: model_executor/kernels/linear/__init__.py
