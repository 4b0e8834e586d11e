# The libraries that adapters call. `package` is the name that pip installs, and its version is
# recorded in each run. `module` is the name that Python imports. After a change to `install`, make
# the locks in environments/ again, with bin/lock-libraries.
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
    install: torch==2.11.0
  torch-compile:
    title: torch.compile
    package: torch
    module: torch
    language: triton
    license: BSD-3-Clause
    url: https://github.com/pytorch/pytorch
    install: torch==2.11.0 triton==3.6.0
  flashinfer:
    title: FlashInfer
    package: flashinfer-python
    module: flashinfer
    language: cuda
    license: Apache-2.0
    url: https://github.com/flashinfer-ai/flashinfer
    install: >-
      flashinfer-python==0.6.18 nvidia-cutlass-dsl==4.7.1 nvidia-cutlass-dsl-libs-cu13==4.7.1
      torch==2.11.0
    compilers: [nvidia-cutlass-dsl, nvcc]
  liger:
    title: Liger Kernel
    package: liger-kernel
    module: liger_kernel
    language: triton
    license: BSD-2-Clause
    url: https://github.com/linkedin/Liger-Kernel
    # Its kernels for Hopper are in CuTe DSL.
    install: >-
      liger-kernel==0.8.7 nvidia-cutlass-dsl==4.7.1 nvidia-cutlass-dsl-libs-cu13==4.7.1
      apache-tvm-ffi==0.1.12 torch==2.11.0 triton==3.6.0
    compilers: [nvidia-cutlass-dsl]
  fla:
    title: Flash Linear Attention
    package: fla-core
    module: fla
    language: triton
    license: MIT
    url: https://github.com/fla-org/flash-linear-attention
    # On Hopper, the gated delta rule's backward needs TileLang, which takes no later TVM FFI.
    install: fla-core==0.6.2 tilelang==0.1.16 apache-tvm-ffi==0.1.12 torch==2.11.0 triton==3.6.0
  flaggems:
    title: FlagGems
    package: flag-gems
    module: flag_gems
    language: triton
    license: Apache-2.0
    url: https://github.com/flagos-ai/FlagGems
    install: flag-gems==5.0.2 torch==2.11.0 triton==3.6.0
    downgrades: [numpy]
  tilegym:
    title: TileGym
    package: tilegym
    module: tilegym
    language: cutile
    license: MIT
    url: https://github.com/NVIDIA/TileGym
    # Its `tileiras` extra wants another `cuda-toolkit` than PyTorch 2.11 does, and pip refuses both.
    # cuTile takes the three packages of its compiler only if their versions agree.
    install: >-
      tilegym==1.5.1 cuda-tile==1.9.0 nvidia-cuda-tileiras==13.5.79 nvidia-cuda-nvcc==13.5.79.post1
      nvidia-nvvm==13.5.79 torch==2.11.0
    compilers: [cuda-tile, nvidia-cuda-tileiras]
    downgrades: [transformers]
  vllm:
    title: vLLM
    package: vllm
    module: vllm
    language: cuda
    license: Apache-2.0
    url: https://github.com/vllm-project/vllm
    install: vllm==0.26.0 torch==2.11.0
    # It pins an older FlashInfer, CuTe DSL and TVM FFI than the others take.
    environment: vllm
  # DeepGEMM publishes no wheel. This is the copy that vLLM's wheel holds.
  deep-gemm:
    title: DeepGEMM
    package: vllm
    module: vllm
    language: cuda
    license: MIT AND Apache-2.0
    url: https://github.com/deepseek-ai/DeepGEMM
    install: vllm==0.26.0 torch==2.11.0
    compilers: [nvcc]
    environment: vllm
  flash-attn:
    title: FlashAttention-4
    package: flash-attn-4
    module: flash_attn
    language: cute_dsl
    license: BSD-3-Clause
    url: https://github.com/Dao-AILab/flash-attention
    install: >-
      flash-attn-4==4.0.0b43 quack-kernels==0.6.5 nvidia-cutlass-dsl==4.7.1
      nvidia-cutlass-dsl-libs-cu13==4.7.1 torch==2.11.0
    compilers: [nvidia-cutlass-dsl]
  quack:
    title: QuACK
    package: quack-kernels
    module: quack
    language: cute_dsl
    license: Apache-2.0
    url: https://github.com/Dao-AILab/quack
    install: >-
      quack-kernels==0.6.5 nvidia-cutlass-dsl==4.7.1 nvidia-cutlass-dsl-libs-cu13==4.7.1
      torch==2.11.0
    compilers: [nvidia-cutlass-dsl]
  cut-cross-entropy:
    title: Cut Cross-Entropy
    package: cut-cross-entropy
    module: cut_cross_entropy
    language: triton
    license: LicenseRef-Apple-Cut-Cross-Entropy
    url: https://github.com/apple/ml-cross-entropy
    install: cut-cross-entropy==25.1.1 torch==2.11.0 triton==3.6.0
  # SGLang's precompiled kernels. Its metadata names no PyTorch, but 0.4.6.post1 is built for 2.13.
  sglang-kernel:
    title: sglang-kernel
    package: sglang-kernel
    module: sgl_kernel
    language: cuda
    license: Apache-2.0
    url: https://github.com/sgl-project/sglang
    install: sglang-kernel==0.4.6 torch==2.11.0
  # In 0.17.0, the block quantizer writes scales past the last token.
  torchao:
    title: torchao
    package: torchao
    module: torchao
    language: triton
    license: BSD-3-Clause
    url: https://github.com/pytorch/ao
    install: torchao==0.18.0 torch==2.11.0 triton==3.6.0
  # The kernels that SGLang's server compiles on first use. Later releases need PyTorch 2.13.
  sglang:
    title: SGLang
    package: sglang
    module: sglang
    language: cuda
    license: Apache-2.0
    url: https://github.com/sgl-project/sglang
    install: sglang==0.5.17 torch==2.11.0
    compilers: [nvcc]
    downgrades: [transformers, numpy]
    # Its pins of FlashInfer, CuTe DSL and TVM FFI fit neither of the other environments.
    environment: sglang
  # Our own kernels. Each adapter is the whole kernel, and needs only Triton.
  kernelproof:
    title: Kernelproof
    package: triton
    module: triton
    language: triton
    license: Apache-2.0
    url: https://github.com/triton-lang/triton
    install: triton==3.6.0 torch==2.11.0
