# SPDX-License-Identifier: Apache-2.0
"""256-bin histogram of bytes: each program counts its tiles, then merges with atomics."""

import torch
import triton
import triton.language as tl

BINS = 256
TILE = 2048
MAX_PROGRAMS = 1024  # each ends with one atomic per bin, so more would contend


@triton.jit
def count_bytes(values, output, size, tiles, BINS: tl.constexpr, TILE: tl.constexpr) -> None:
    counts = tl.zeros((BINS,), tl.int32)
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        offsets = tl.cast(tile, tl.int64) * TILE + tl.arange(0, TILE)
        chunk = tl.load(values + offsets, mask=offsets < size, other=0)
        counts += tl.histogram(chunk.to(tl.int32), BINS)
    # The last tile's padding was counted as zeros; the first program takes it back out.
    bins = tl.arange(0, BINS)
    padding = (TILE - size % TILE) % TILE
    counts -= tl.where((bins == 0) & (tl.program_id(0) == 0), padding, 0)
    tl.atomic_add(output + bins, counts.to(tl.int64), sem="relaxed")


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    values, output = data
    size = values.numel()
    tiles = triton.cdiv(size, TILE)
    output.zero_()
    count_bytes[(min(tiles, MAX_PROGRAMS),)](values, output, size, tiles, BINS, TILE, num_warps=4)
    return output
