version: 0.26.0
kernels:
  - adapter: vllm
    when: scales == 'block'
    source: config/vllm.py
  - adapter: torch_compile
    note: vLLM compiles it with Inductor, which may fuse it with its neighbours.
    source: config/vllm.py
  - adapter: vllm
    option: -cc.custom_ops+=+quant_fp8
    source: model_executor/layers/quantization/input_quant_fp8.py
