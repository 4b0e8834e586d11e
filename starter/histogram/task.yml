files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}
lang: py
description: >-
  Count how often each of the 256 byte values occurs in a contiguous uint8 vector, drawn
  uniformly. `custom_kernel((values, output))` fills `output`, 256 int64 bins that do not start at
  zero, and returns it. Every count must be exact.
ranking_by: geom
tests:
  - {size: 13, seed: 1}
  - {size: 4096, seed: 2}
  - {size: 4099, seed: 3}
  - {size: 100003, seed: 4}
benchmarks:
  - {size: 4096, seed: 5}
  - {size: 1048576, seed: 6}
  - {size: 16777216, seed: 7}
  - {size: 67108864, seed: 8}
kernelproof:
  title: "Histogram"
  family: "histogram"
  aliases: [bincount, byte histogram]
  dtypes: [uint8, int64]
