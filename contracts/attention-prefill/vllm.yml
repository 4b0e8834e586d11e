version: 0.26.0
kernels:
  - adapter: vllm
    architectures: [sm_90]
    source: platforms/cuda.py
  - adapter: flash_attn
    option: --attention-config.flash_attn_version=4
    architectures: [sm_90]
    note: vLLM runs its own copy of FlashAttention-4, in both phases.
    source: v1/attention/backends/fa_utils.py
