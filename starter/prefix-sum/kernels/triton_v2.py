# SPDX-License-Identifier: Apache-2.0
"""Inclusive fp32 prefix sum: sum each tile, scan the tile totals, then scan each tile."""

import torch
import triton
import triton.language as tl

TILE = 4096


@triton.jit
def sum_tiles(values, totals, size, TILE: tl.constexpr) -> None:
    tile = tl.program_id(0).to(tl.int64)
    offsets = tile * TILE + tl.arange(0, TILE)
    chunk = tl.load(values + offsets, mask=offsets < size, other=0.0)
    tl.store(totals + tile, tl.sum(chunk, axis=0))


@triton.jit
def scan_totals(totals, tiles, TILE: tl.constexpr) -> None:
    carry = tl.zeros((TILE,), tl.float32)
    for start in range(0, tiles, TILE):
        offsets = start + tl.arange(0, TILE)
        chunk = tl.load(totals + offsets, mask=offsets < tiles, other=0.0)
        tl.store(totals + offsets, carry + tl.cumsum(chunk, axis=0), mask=offsets < tiles)
        carry += tl.sum(chunk, axis=0)


@triton.jit
def scan_tiles(values, output, totals, size, TILE: tl.constexpr) -> None:
    tile = tl.program_id(0).to(tl.int64)
    carry = tl.load(totals + tile - 1, mask=tile > 0, other=0.0)
    offsets = tile * TILE + tl.arange(0, TILE)
    chunk = tl.load(values + offsets, mask=offsets < size, other=0.0)
    tl.store(output + offsets, carry + tl.cumsum(chunk, axis=0), mask=offsets < size)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    values, output = data
    size = values.numel()
    tiles = triton.cdiv(size, TILE)
    totals = torch.empty(tiles, device=values.device, dtype=torch.float32)
    sum_tiles[(tiles,)](values, totals, size, TILE, num_warps=8)
    scan_totals[(1,)](totals, tiles, TILE, num_warps=8)
    scan_tiles[(tiles,)](values, output, totals, size, TILE, num_warps=8)
    return output
