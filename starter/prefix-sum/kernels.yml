- file: kernels/torch_v1.py
  line: torch
  revision: 1
  language: python
  summary: "Calls torch.cumsum and copies its result into the output."
  architectures: []
- file: kernels/torch_v2.py
  line: torch
  revision: 2
  language: python
  summary: "Passes the output as out=, which removes the temporary tensor and the copy."
  architectures: []
- file: kernels/triton_v1.py
  line: triton
  revision: 1
  language: triton
  summary: "Scans each tile, scans the tile totals, then adds each tile's carry in a second pass over the output."
  architectures: [sm_80, sm_90, sm_100]
- file: kernels/triton_v2.py
  line: triton
  revision: 2
  language: triton
  summary: "Only sums the tiles in the first pass, so the output is written once instead of twice."
  architectures: [sm_80, sm_90, sm_100]
- file: kernels/triton_v3.py
  line: triton
  revision: 3
  language: triton
  summary: "Groups tiles into spans, few enough for each program to add up its own carry, which removes the middle launch."
  architectures: [sm_80, sm_90, sm_100]
- file: kernels/cuda_v1.py
  line: cuda
  revision: 1
  language: cuda
  summary: "Sums spans of the input, then scans each span with 16-byte accesses and warp shuffles; no block waits for another."
  architectures: [sm_80, sm_90, sm_100]
