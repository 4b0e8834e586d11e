files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}
lang: py
description: >-
  Add two contiguous fp16 vectors: `output[i] = a[i] + b[i]`. `custom_kernel((a, b, output))`
  fills the fp16 `output` and returns it. Each element must be within 0.1% plus 1e-6 of the fp32
  sum.
ranking_by: geom
tests:
  - {size: 7, seed: 1}
  - {size: 4096, seed: 2}
  - {size: 4099, seed: 3}
  - {size: 100003, seed: 4}
benchmarks:
  - {size: 4096, seed: 5}
  - {size: 1048576, seed: 6}
  - {size: 16777216, seed: 7}
  - {size: 67108864, seed: 8}
kernelproof:
  title: "Vector add"
  family: "elementwise"
  aliases: [vectoradd, vector addition, elementwise add]
  dtypes: [fp16]
