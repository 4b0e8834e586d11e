version: 0.26.0
kernels:
  - adapter: pytorch
    source: model_executor/layers/utils.py
