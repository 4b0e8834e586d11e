"""Interpolates a kernel's time between the sizes at which it was measured. It never extrapolates.

A time is taken to be a straight line in a case's work, and not in its size. So it stays flat while
a product is bound by its weights, levels off once all experts are visited, and grows with the
square of a prompt.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import permutations
from statistics import median

from contests.contract import Contract

# The values of a case's traffic axes.
Sizes = tuple[int, ...]
# What share each neighbour has in an estimate.
Weights = dict[Sizes, float]
Work = Callable[[Sizes], float]

# About what a data centre's GPU computes in 16 bits while it moves one byte.
FLOPS_PER_BYTE = 300
# How many of the nearest measured sizes are left out in turn to find an error.
LEFT_OUT_SIZES = 3


def work_of(contract: Contract, case: dict[str, int | str]) -> float:
    """Return the case's bytes or its arithmetic, whichever binds, with the corner rounded off."""
    return math.hypot(contract.moved_bytes(case), contract.flop_count(case) / FLOPS_PER_BYTE)


def neighbours_of(wanted: Sizes, measured: Sequence[Sizes], work: Work) -> Weights | None:
    """Return the nearest measured sizes that enclose `wanted` on every axis, if any do."""
    orders = permutations(range(len(wanted)))
    found = filter(None, (_enclosing(wanted, measured, order, work) for order in orders))
    return min(
        found,
        key=lambda weights: sum(share * doublings(one, wanted) for one, share in weights.items()),
        default=None,
    )


def weighted(weights: Weights, values: Mapping[Sizes, float]) -> float:
    return sum(share * values[sizes] for sizes, share in weights.items())


def error_near(wanted: Sizes, times: dict[Sizes, float], work: Work) -> float | None:
    """Return the median relative error of estimating the nearest measured sizes from the others.

    It is None where no measured size lies between two others.
    """
    errors: list[float] = []
    for left_out in sorted(times, key=lambda one: doublings(one, wanted)):
        if weights := neighbours_of(left_out, [one for one in times if one != left_out], work):
            errors.append(abs(weighted(weights, times) / times[left_out] - 1))
        if len(errors) == LEFT_OUT_SIZES:
            break
    return median(errors) if errors else None


def doublings(one: Sizes, other: Sizes) -> float:
    return sum(abs(math.log2((a or 1) / (b or 1))) for a, b in zip(one, other, strict=True))


def _enclosing(
    wanted: Sizes, measured: Sequence[Sizes], axes: Sequence[int], work: Work
) -> Weights | None:
    """Interpolate along the first of `axes`, between two estimates along the others."""
    if not axes:
        return {wanted: 1} if measured else None
    axis, size = axes[0], wanted[axes[0]]

    def nearest(values: Sequence[int]) -> tuple[Sizes, Weights] | None:
        for value in sorted(values, key=lambda one: abs(one - size)):
            moved = (*wanted[:axis], value, *wanted[axis + 1 :])
            line = [one for one in measured if one[axis] == value]
            if weights := _enclosing(moved, line, axes[1:], work):
                return moved, weights
        return None

    if exact := nearest([size]):
        return exact[1]
    values = {one[axis] for one in measured}
    below = nearest([value for value in values if value < size])
    above = nearest([value for value in values if value > size])
    if not (below and above):
        return None
    (low, low_weights), (high, high_weights) = below, above
    if work(low) <= work(wanted) <= work(high) and work(low) < work(high):
        share = (work(wanted) - work(low)) / (work(high) - work(low))
    else:
        # The contract's formulas do not grow along this axis.
        share = (size - low[axis]) / (high[axis] - low[axis])
    return {
        **{one: (1 - share) * weight for one, weight in low_weights.items()},
        **{one: share * weight for one, weight in high_weights.items()},
    }
