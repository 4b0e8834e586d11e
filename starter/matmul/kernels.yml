- file: kernels/torch_v1.py
  line: torch
  revision: 1
  language: python
  summary: "Calls torch.mm, which is cuBLAS on an NVIDIA GPU, with the output as out=."
  architectures: []
- file: kernels/triton_v1.py
  line: triton
  revision: 1
  language: triton
  summary: "One program computes each 64 by 64 output tile on the tensor cores."
  architectures: [sm_80, sm_90, sm_100]
- file: kernels/triton_v2.py
  line: triton
  revision: 2
  language: triton
  summary: "Uses 128 by 256 tiles once there are enough of them to fill the GPU, so each loaded element is reused more."
  architectures: [sm_80, sm_90, sm_100]
