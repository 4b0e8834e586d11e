version: 0.26.0
kernels:
  - adapter: vllm_triton
    architectures: [sm_90]
    source: model_executor/layers/fused_moe/oracle/mxfp4.py
  - adapter: vllm_marlin
    option: --moe-backend marlin
    architectures: [sm_90]
    source: model_executor/layers/fused_moe/oracle/mxfp4.py
  - adapter: flashinfer
    option: --moe-backend flashinfer_cutlass
    architectures: [sm_90]
    source: model_executor/layers/fused_moe/oracle/mxfp4.py
