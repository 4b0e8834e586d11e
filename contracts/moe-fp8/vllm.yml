version: 0.26.0
kernels:
  # With other scales, the default depends on the checkpoint's format.
  - adapter: vllm
    architectures: [sm_90]
    when: scales == 'block'
    note: With expert parallelism, vLLM prefers FlashInfer's kernel.
    source: model_executor/layers/fused_moe/oracle/fp8.py
  - adapter: flashinfer
    option: --moe-backend flashinfer_cutlass
    architectures: [sm_90]
    when: scales == 'block'
    source: model_executor/layers/fused_moe/oracle/fp8.py
  - adapter: deep_gemm
    option: --moe-backend deep_gemm
    architectures: [sm_90]
    when: scales == 'block' and tokens >= 128 and intermediate > 512
    source: model_executor/layers/fused_moe/experts/deep_gemm_moe.py
