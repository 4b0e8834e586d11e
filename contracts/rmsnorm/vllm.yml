version: 0.26.0
kernels:
  - adapter: torch_compile
    note: vLLM compiles it with Inductor, which may fuse it with its neighbours.
    source: platforms/cuda.py
  - adapter: vllm
    option: --ir-op-priority.rms_norm=vllm_c
    source: config/kernel.py
