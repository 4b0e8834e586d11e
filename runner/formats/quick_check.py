"""Passes right outputs of a contract in a few launches. Any doubt is left to the exact check.

The exact check works in float32, and moves some 80 bytes for each element. This one works in the
outputs' own dtype, and the rivals share what it has worked out for a draw.
"""

from collections.abc import Sequence
from typing import Any

import torch

from runner.spec import Json

DTYPES = (torch.bfloat16, torch.float16, torch.float32)
# Rounding to 16 bits moves an error and its limit by less than the rest.
SAFE_SHARE = 0.95


class QuickCheck:
    def __init__(self, expected: Sequence[Any], tolerances: Sequence[Json]) -> None:
        """`expected` has each call's right outputs, and `tolerances` has one for each output."""
        by_output = zip(zip(*expected, strict=True), tolerances, strict=True)
        self._outputs = [_OutputCheck(tensors, tolerance) for tensors, tolerance in by_output]

    def doubts(self, outputs: Sequence[Any]) -> list[torch.Tensor] | None:
        """Return flags on the device, all false if every call is right, or None if one is not."""
        if any(len(output) != len(self._outputs) for output in outputs):
            return None
        by_output = list(zip(self._outputs, zip(*outputs, strict=True), strict=True))
        if not all(check.takes(got) for check, tensors in by_output for got in tensors):
            return None
        return [flag for check, tensors in by_output for flag in check.doubts(tensors)]


class _OutputCheck:
    def __init__(self, expected: Sequence[torch.Tensor], tolerance: Json) -> None:
        self._like = expected[0]
        if self._like.dtype not in DTYPES or not self._like.numel():
            return
        self._want = want = _rows(expected)
        row_norms = torch.linalg.vector_norm(want, dim=-1, keepdim=True, dtype=torch.float32)
        row_rms = row_norms / want.shape[-1] ** 0.5
        self._max_norms = None
        if "norm" in tolerance:
            row_rms = row_rms.maximum(row_rms.square().mean(1, keepdim=True).sqrt())
            self._max_norms = tolerance["norm"] * _norms(row_norms)
        least = (row_rms * tolerance["absolute"]).to(want.dtype)
        self._allowed = torch.add(least, want.abs(), alpha=tolerance["relative"])

    def takes(self, got: Any) -> bool:
        like = self._like
        is_alike = torch.is_tensor(got) and (got.shape, got.dtype) == (like.shape, like.dtype)
        return is_alike and like.dtype in DTYPES and like.numel() > 0

    def doubts(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """A NaN or an infinity on either side makes a NaN or an infinite share, which fails."""
        errors, flags = _rows(tensors) - self._want, []
        if self._max_norms is not None:
            flags.append(~(_norms(errors) <= SAFE_SHARE * self._max_norms).all())
        shares = torch.stack(torch.aminmax(errors.div_(self._allowed)))
        return [*flags, ~(shares.abs().max() <= SAFE_SHARE)]


def _rows(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """Return one tensor of calls, rows and elements."""
    joined = torch.stack([*tensors]) if len(tensors) > 1 else tensors[0]
    return joined.reshape(len(tensors), -1, tensors[0].shape[-1] if tensors[0].dim() else 1)


def _norms(calls: torch.Tensor) -> torch.Tensor:
    norms: torch.Tensor = torch.linalg.vector_norm(calls, dim=(1, 2), dtype=torch.float32)
    return norms
