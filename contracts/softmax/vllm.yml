version: 0.26.0
kernels:
  - adapter: pytorch
    source: v1/sample/ops/topk_topp_sampler.py
