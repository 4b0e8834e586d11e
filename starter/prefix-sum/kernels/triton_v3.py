# SPDX-License-Identifier: Apache-2.0
"""Inclusive fp32 prefix sum: sum each span of tiles, then scan each span."""

import torch
import triton
import triton.language as tl

TILE = 4096
MAX_SPANS = 2048  # few enough that every program can add up the totals before its own


@triton.jit
def sum_spans(values, totals, size, span_tiles, TILE: tl.constexpr) -> None:
    # Last span first, so that the start of the input is still in L2 when the scan begins.
    span = (tl.num_programs(0) - 1 - tl.program_id(0)).to(tl.int64)
    partials = tl.zeros((TILE,), tl.float32)
    for step in range(span_tiles):
        offsets = (span * span_tiles + step) * TILE + tl.arange(0, TILE)
        partials += tl.load(values + offsets, mask=offsets < size, other=0.0)
    tl.store(totals + span, tl.sum(partials, axis=0))


@triton.jit
def scan_spans(
    values, output, totals, size, span_tiles, TILE: tl.constexpr, MAX_SPANS: tl.constexpr
) -> None:
    span = tl.program_id(0).to(tl.int64)
    others = tl.arange(0, MAX_SPANS)
    carry = tl.sum(tl.load(totals + others, mask=others < span, other=0.0), axis=0)
    for step in range(span_tiles):
        offsets = (span * span_tiles + step) * TILE + tl.arange(0, TILE)
        chunk = tl.load(values + offsets, mask=offsets < size, other=0.0)
        tl.store(output + offsets, carry + tl.cumsum(chunk, axis=0), mask=offsets < size)
        carry += tl.sum(chunk, axis=0)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    values, output = data
    size = values.numel()
    span_tiles = triton.cdiv(size, TILE * MAX_SPANS)
    spans = triton.cdiv(size, TILE * span_tiles)
    totals = torch.empty(spans, device=values.device, dtype=torch.float32)
    if spans > 1:  # the first span reads no totals
        sum_spans[(spans,)](values, totals, size, span_tiles, TILE, num_warps=8)
    scan_spans[(spans,)](values, output, totals, size, span_tiles, TILE, MAX_SPANS, num_warps=8)
    return output
