# The libraries that adapters call. `package` is the name that pip installs, and its version is
# recorded in each run. `module` is the name that Python imports.
format: kernelproof-libraries
version: 1
libraries:
  pytorch:
    title: PyTorch
    package: torch
    module: torch
    language: cuda
    license: BSD-3-Clause
    url: https://github.com/pytorch/pytorch
  torch-compile:
    title: torch.compile
    package: torch
    module: torch
    language: triton
    license: BSD-3-Clause
    url: https://github.com/pytorch/pytorch
  flashinfer:
    title: FlashInfer
    package: flashinfer-python
    module: flashinfer
    language: cuda
    license: Apache-2.0
    url: https://github.com/flashinfer-ai/flashinfer
  liger:
    title: Liger Kernel
    package: liger-kernel
    module: liger_kernel
    language: triton
    license: BSD-2-Clause
    url: https://github.com/linkedin/Liger-Kernel
  fla:
    title: Flash Linear Attention
    package: fla-core
    module: fla
    language: triton
    license: MIT
    url: https://github.com/fla-org/flash-linear-attention
  flaggems:
    title: FlagGems
    package: flag-gems
    module: flag_gems
    language: triton
    license: Apache-2.0
    url: https://github.com/flagos-ai/FlagGems
  tilegym:
    title: TileGym
    package: tilegym
    module: tilegym
    language: cutile
    license: MIT
    url: https://github.com/NVIDIA/TileGym
    # Its `tileiras` extra wants another `cuda-toolkit` than PyTorch 2.11 does, and pip refuses both.
    install: tilegym nvidia-cuda-tileiras
  vllm:
    title: vLLM
    package: vllm
    module: vllm
    language: cuda
    license: Apache-2.0
    url: https://github.com/vllm-project/vllm
  # DeepGEMM publishes no wheel. This is the copy that vLLM's wheel holds.
  deep-gemm:
    title: DeepGEMM
    package: vllm
    module: vllm
    language: cuda
    license: MIT AND Apache-2.0
    url: https://github.com/deepseek-ai/DeepGEMM
  flash-attn:
    title: FlashAttention-4
    package: flash-attn-4
    module: flash_attn
    language: cute_dsl
    license: BSD-3-Clause
    url: https://github.com/Dao-AILab/flash-attention
  quack:
    title: QuACK
    package: quack-kernels
    module: quack
    language: cute_dsl
    license: Apache-2.0
    url: https://github.com/Dao-AILab/quack
  cut-cross-entropy:
    title: Cut Cross-Entropy
    package: cut-cross-entropy
    module: cut_cross_entropy
    language: triton
    license: LicenseRef-Apple-Cut-Cross-Entropy
    url: https://github.com/apple/ml-cross-entropy
  # Our own kernels. Each adapter is the whole kernel, and needs only Triton.
  kernelproof:
    title: Kernelproof
    package: triton
    module: triton
    language: triton
    license: Apache-2.0
    url: https://github.com/triton-lang/triton
