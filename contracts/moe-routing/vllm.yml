version: 0.26.0
kernels:
  - adapter: vllm
    architectures: [sm_90]
    source: model_executor/layers/fused_moe/router/fused_topk_router.py
