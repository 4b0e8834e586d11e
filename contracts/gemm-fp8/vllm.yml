version: 0.26.0
kernels:
  - adapter: vllm
    architectures: [sm_90]
    source: model_executor/kernels/linear/__init__.py
