version: 0.26.0
kernels:
  - adapter: vllm
    when: tokens == 1
    note: vLLM runs a form of this kernel that also computes the gates.
    source: model_executor/layers/mamba/gdn/qwen_gdn_linear_attn.py
  - adapter: flashinfer
    architectures: [sm_90]
    when: tokens > 1
    source: model_executor/layers/mamba/gdn/qwen_gdn_linear_attn.py
  - adapter: fla_chunk
    option: --gdn-prefill-backend triton
    architectures: [sm_90]
    when: tokens > 1
    note: vLLM runs its own copy of FLA's kernel.
    source: model_executor/layers/mamba/gdn/qwen_gdn_linear_attn.py
