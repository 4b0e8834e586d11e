version: 0.26.0
kernels:
  - adapter: vllm
    architectures: [sm_90]
    source: platforms/cuda.py
  - adapter: flashmla
    option: --attention-backend FLASHMLA
    architectures: [sm_90]
    source: platforms/cuda.py
