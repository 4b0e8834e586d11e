- file: kernels/torch_v1.py
  line: torch
  revision: 1
  language: python
  summary: "Calls torch.bincount and copies the counts into the output."
  architectures: []
- file: kernels/triton_v1.py
  line: triton
  revision: 1
  language: triton
  summary: "Each program counts its tiles with tl.histogram and adds its bins to the output once."
  architectures: [sm_80, sm_90, sm_100]
- file: kernels/cuda_v1.py
  line: cuda
  revision: 1
  language: cuda
  summary: "Each block counts bytes one at a time into shared memory and adds its bins to the output once."
  architectures: [sm_80, sm_90, sm_100]
- file: kernels/cuda_v2.py
  line: cuda
  revision: 2
  language: cuda
  summary: "Loads 16 bytes at a time and gives each lane its own copy of the bins, which removes bank conflicts."
  architectures: [sm_80, sm_90, sm_100]
