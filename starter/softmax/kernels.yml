- file: kernels/torch_v1.py
  line: torch
  revision: 1
  language: python
  summary: "Calls torch.softmax with the output as out=."
  architectures: []
- file: kernels/triton_v1.py
  line: triton
  revision: 1
  language: triton
  summary: "One program per row reads the row once, with a warp count that follows its length."
  architectures: [sm_80, sm_90, sm_100]
- file: kernels/cuda_v1.py
  line: cuda
  revision: 1
  language: cuda
  summary: "One block per row, sized to the row, moves 16 bytes per access and holds the row in registers."
  architectures: [sm_80, sm_90, sm_100]
