# SPDX-License-Identifier: Apache-2.0
"""bf16 matrix multiplication with tiles sized to the problem, accumulating in fp32."""

import torch
import triton
import triton.language as tl

TILE_K = 64
# Large tiles reuse each load more, but too few of them would leave multiprocessors idle.
MIN_LARGE_TILES = 96


@triton.jit
def multiply_tiles(
    a, b, output, m, n, k, TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr
) -> None:
    rows = tl.program_id(0).to(tl.int64) * TILE_M + tl.arange(0, TILE_M)[:, None]
    columns = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)[None, :]
    depths = tl.arange(0, TILE_K)
    a_tile = a + rows * k + depths[None, :]
    b_tile = b + depths[:, None] * n + columns

    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for step in range(tl.cdiv(k, TILE_K)):
        remaining = k - step * TILE_K
        left = tl.load(a_tile, mask=(rows < m) & (depths[None, :] < remaining), other=0.0)
        right = tl.load(b_tile, mask=(depths[:, None] < remaining) & (columns < n), other=0.0)
        total = tl.dot(left, right, total)
        a_tile += TILE_K
        b_tile += TILE_K * n
    tl.store(output + rows * n + columns, total, mask=(rows < m) & (columns < n))


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, b, output = data
    m, k = a.shape
    n = b.shape[1]
    large = m * n >= MIN_LARGE_TILES * 128 * 256
    tile_m, tile_n, warps = (128, 256, 8) if large else (64, 64, 4)
    grid = (triton.cdiv(m, tile_m), triton.cdiv(n, tile_n))
    multiply_tiles[grid](
        a, b, output, m, n, k, tile_m, tile_n, TILE_K, num_warps=warps, num_stages=3
    )
    return output
