version: 0.26.0
kernels:
  - adapter: vllm
    architectures: [sm_90]
    source: v1/attention/backends/flash_attn.py
