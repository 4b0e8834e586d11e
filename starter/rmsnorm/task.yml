files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}
lang: py
description: >-
  Normalise each row of a contiguous bf16 matrix `x` of shape `(rows, hidden)` and scale it by a
  bf16 vector: `output = x * rsqrt(mean(x * x) + 1e-6) * weight`. `custom_kernel((x, weight,
  output))` fills the bf16 `output` and returns it. Each element must be within 1.6% plus 1e-5 of
  the fp64 result.
ranking_by: geom
tests:
  - {rows: 3, hidden: 37, seed: 1}
  - {rows: 33, hidden: 1000, seed: 2}
  - {rows: 16, hidden: 4096, seed: 3}
  - {rows: 5, hidden: 5120, seed: 4}
benchmarks:
  - {rows: 16, hidden: 4096, seed: 5}
  - {rows: 1024, hidden: 4096, seed: 6}
  - {rows: 4096, hidden: 4096, seed: 7}
  - {rows: 16384, hidden: 4096, seed: 8}
kernelproof:
  title: "RMSNorm"
  family: "rmsnorm"
  aliases: [rms norm, rms_norm, root mean square normalization]
  dtypes: [bf16]
