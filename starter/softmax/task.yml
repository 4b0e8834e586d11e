files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}
lang: py
description: >-
  Softmax over each row of a contiguous bf16 matrix of shape `(rows, columns)`: `output =
  exp(logits) / sum(exp(logits))`. Some rows lie near 100, where `exp` overflows fp32 unless the
  row's maximum is subtracted first. `custom_kernel((logits, output))` fills the bf16 `output` and
  returns it. Each element must be within 1.6% plus 1e-12 of the fp64 result.
ranking_by: geom
tests:
  - {rows: 5, columns: 33, seed: 1}
  - {rows: 37, columns: 1000, seed: 2}
  - {rows: 16, columns: 4096, seed: 3}
  - {rows: 9, columns: 5003, seed: 4}
benchmarks:
  - {rows: 32, columns: 1024, seed: 5}
  - {rows: 4096, columns: 1024, seed: 6}
  - {rows: 4096, columns: 4096, seed: 7}
  - {rows: 4096, columns: 16384, seed: 8}
kernelproof:
  title: "Softmax"
  family: "softmax"
  aliases: [row softmax, safe softmax]
  dtypes: [bf16]
