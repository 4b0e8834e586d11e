version: 0.26.0
kernels:
  - adapter: torch_compile
    note: vLLM compiles it with Inductor, which may fuse it with its neighbours.
    source: config/vllm.py
  - adapter: vllm
    option: -cc.custom_ops+=+rotary_embedding
    source: model_executor/layers/rotary_embedding/base.py
