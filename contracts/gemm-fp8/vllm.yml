version: 0.26.0
kernels:
  # For both kinds of scales. FlashInfer comes before it only from sm_100, and only by tensor.
  - adapter: vllm
    architectures: [sm_90]
    source: model_executor/kernels/linear/__init__.py
