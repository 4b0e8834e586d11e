# SPDX-License-Identifier: Apache-2.0
"""bf16 softmax with one program per row, which holds the whole row in registers."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(logits, output, columns, WIDTH: tl.constexpr) -> None:
    start = tl.program_id(0).to(tl.int64) * columns
    offsets = tl.arange(0, WIDTH)
    inside = offsets < columns
    # Padding of minus infinity changes neither the maximum nor the sum.
    row = tl.load(logits + start + offsets, mask=inside, other=float("-inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, axis=0))
    scale = 1.0 / tl.sum(weights, axis=0)
    tl.store(output + start + offsets, weights * scale, mask=inside)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    logits, output = data
    rows, columns = logits.shape
    width = triton.next_power_of_2(columns)
    warps = min(max(width // 1024, 1), 16)  # four 16-byte loads per thread where the row allows
    softmax_rows[(rows,)](logits, output, columns, width, num_warps=warps)
    return output
