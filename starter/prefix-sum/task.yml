files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}
lang: py
description: >-
  Inclusive prefix sum of a contiguous fp32 vector: `output[i] = values[0] + ... + values[i]`.
  `custom_kernel((values, output))` fills `output` and returns it. The values are standard normal,
  and element `i` must be within `2e-4 * sqrt(i + 1)` of the fp64 sum.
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
  title: "Prefix sum"
  family: "scan"
  aliases: [cumsum, cumulative sum, inclusive scan]
  dtypes: [fp32]
