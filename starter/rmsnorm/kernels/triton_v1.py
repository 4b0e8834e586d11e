# SPDX-License-Identifier: Apache-2.0
"""bf16 RMSNorm with one program per row, which holds the whole row in registers."""

import torch
import triton
import triton.language as tl

EPSILON = 1e-6


@triton.jit
def normalise_rows(x, weight, output, hidden, EPSILON: tl.constexpr, WIDTH: tl.constexpr) -> None:
    start = tl.program_id(0).to(tl.int64) * hidden
    columns = tl.arange(0, WIDTH)
    inside = columns < hidden
    row = tl.load(x + start + columns, mask=inside, other=0.0).to(tl.float32)
    gains = tl.load(weight + columns, mask=inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row, axis=0) / hidden + EPSILON)
    tl.store(output + start + columns, row * scale * gains, mask=inside)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    x, weight, output = data
    rows, hidden = x.shape
    width = triton.next_power_of_2(hidden)
    warps = min(max(width // 512, 1), 16)  # two 16-byte loads per thread where the row allows
    normalise_rows[(rows,)](x, weight, output, hidden, EPSILON, width, num_warps=warps)
    return output
