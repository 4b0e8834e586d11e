files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}
lang: py
description: >-
  Multiply contiguous row-major bf16 matrices `a` of shape `(m, k)` and `b` of shape `(k, n)`,
  accumulating in fp32. `custom_kernel((a, b, output))` fills the bf16 `output` of shape `(m, n)`
  and returns it. The inputs are standard normal, and each element must be within `0.06 * sqrt(k)`
  plus 1.6% of the fp64 product.
ranking_by: geom
tests:
  - {m: 17, n: 33, k: 65, seed: 1}
  - {m: 128, n: 128, k: 128, seed: 2}
  - {m: 208, n: 336, k: 144, seed: 3}
benchmarks:
  - {m: 128, n: 128, k: 128, seed: 4}
  - {m: 1024, n: 1024, k: 1024, seed: 5}
  - {m: 2048, n: 2048, k: 2048, seed: 6}
  - {m: 4096, n: 4096, k: 4096, seed: 7}
kernelproof:
  title: "Matrix multiplication"
  family: "gemm"
  aliases: [matmul, gemm, matrix product]
  dtypes: [bf16]
  flops: "2 * m * n * k"
