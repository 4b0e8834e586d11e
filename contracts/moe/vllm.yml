version: 0.26.0
kernels:
  - adapter: vllm
    architectures: [sm_90]
    source: model_executor/layers/fused_moe/oracle/unquantized.py
  - adapter: flashinfer
    option: --moe-backend flashinfer_cutlass
    architectures: [sm_90]
    source: model_executor/layers/fused_moe/oracle/unquantized.py
