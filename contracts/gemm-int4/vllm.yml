version: 0.26.0
kernels:
  - adapter: vllm_machete
    architectures: [sm_90]
    when: k % 64 == 0 and n % 128 == 0 and group in (64, 128)
    source: model_executor/kernels/linear/__init__.py
  - adapter: vllm_marlin
    architectures: [sm_90]
    source: model_executor/kernels/linear/__init__.py
  - adapter: vllm_marlin
    option: --linear-backend marlin
    architectures: [sm_90]
    source: model_executor/kernels/linear/__init__.py
