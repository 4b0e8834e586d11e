version: 0.26.0
kernels:
  - adapter: flashinfer
    architectures: [sm_90]
    source: v1/sample/ops/topk_topp_sampler.py
  - adapter: vllm
    option: VLLM_USE_FLASHINFER_SAMPLER=0
    when: tokens >= 8
    source: v1/sample/ops/topk_topp_sampler.py
