- file: kernels/torch_v1.py
  line: torch
  revision: 1
  language: python
  summary: "Calls torch.add with the output as out=."
  architectures: []
- file: kernels/triton_v1.py
  line: triton
  revision: 1
  language: triton
  summary: "One program adds a tile of 2048 elements, eight per thread."
  architectures: [sm_80, sm_90, sm_100]
- file: kernels/cuda_v1.py
  line: cuda
  revision: 1
  language: cuda
  summary: "Each thread adds eight elements with 16-byte accesses and half2 arithmetic."
  architectures: [sm_80, sm_90, sm_100]
