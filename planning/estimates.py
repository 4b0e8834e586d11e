"""Estimates each kernel's time on a case from cases that differ from it only in their traffic."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from statistics import median
from typing import Any

from contests.contract import Contract
from evidence.ranking.head_to_head import HeadToHead, Placing
from evidence.recommending import Recommendation, recommend
from planning.interpolation import Sizes, error_near, neighbours_of, weighted, work_of
from runner.edge_cases.report import FAILURES
from runner.result import blames_kernel
from runner.spec import Json

# A size is odd, as the edge case `odd_sizes` means it, unless it is a multiple of this.
EVEN_MULTIPLE = 8


@dataclass(frozen=True, kw_only=True)
class Estimate(Placing):
    """A kernel with an interpolated time. It has no run and no rank."""

    neighbours: list[tuple[Json, Placing]]
    # Most estimates are never shown, so it is found on demand.
    find_error: Callable[[], float | None]

    @cached_property
    def error(self) -> float | None:
        """Return the relative error from leaving measured sizes out, if there are enough."""
        return self.find_error()


def has_time(one: Placing) -> bool:
    """A kernel that a failed edge case keeps from a rank still takes the time that it took."""
    return one.rank is not None or one.run_status == "passed" != one.status


def estimates_for(
    contract: Contract, case: Json, traffic_axes: Sequence[str], line: Sequence[HeadToHead]
) -> list[Estimate]:
    """Return an estimate for each kernel that can have one, fastest first.

    `line` has the measured cases that are like `case` on all other axes.
    """

    def case_at(sizes: Sizes) -> Json:
        return case | dict(zip(traffic_axes, sizes, strict=True))

    @cache
    def limits_met(sizes: Sizes) -> set[str]:
        is_odd = any(size % EVEN_MULTIPLE for size in sizes)
        return contract.edge_cases_met(case_at(sizes)) | ({"odd_sizes"} if is_odd else set())

    work = cache(lambda sizes: work_of(contract, case_at(sizes)))
    by_kernel: dict[int, dict[Sizes, Placing]] = defaultdict(dict)
    for measured in line:
        for one in measured.outcomes:
            # A noisy run says nothing, but no estimate may reach across a failure.
            if has_time(one) or blames_kernel(one.run_status):
                by_kernel[one.kernel_id][tuple(measured.case[a] for a in traffic_axes)] = one
    wanted, found = tuple(case[axis] for axis in traffic_axes), []

    @cache
    def own_error(kernel_id: int) -> float | None:
        times = {sizes: one.time for sizes, one in by_kernel[kernel_id].items() if has_time(one)}
        return error_near(wanted, times, work)

    def error_of(kernel_id: int) -> float | None:
        """A kernel with too few sizes to leave one out takes the median error of its rivals."""
        if (error := own_error(kernel_id)) is not None:
            return error
        errors = [one for one in map(own_error, by_kernel) if one is not None]
        return median(errors) if errors else None

    for runs in by_kernel.values():
        weights = neighbours_of(wanted, [*runs], work)
        if not weights or wanted in weights or not all(has_time(runs[one]) for one in weights):
            continue
        neighbours = [(case_at(one), runs[one]) for one in weights]
        kernel = neighbours[0][1]
        if kernel.adapter and not kernel.adapter.supports(case):
            continue
        shown_to_run = {name for one in weights for name in limits_met(one)}
        obstacles = kernel.obstacles + _limits_reached(kernel, limits_met(wanted), shown_to_run)
        facts: dict[str, Any] = vars(kernel) | {"rank": None, "run_id": "", "obstacles": obstacles}
        for field in ("median_ns", "low_ns", "high_ns"):
            ends = {one: getattr(runs[one], field) or runs[one].time for one in weights}
            facts[field] = weighted(weights, ends)
        find_error = partial(error_of, kernel.kernel_id)
        found.append(Estimate(**facts, neighbours=neighbours, find_error=find_error))
    return sorted(found, key=lambda one: (one.time, one.slug))


def recommended(estimates: Sequence[Estimate]) -> Recommendation[Estimate] | None:
    """Pick one by the rule for measured times, which needs them to have ranks."""
    placed: list[Estimate] = []
    leader: Estimate | None = None
    for one in estimates:
        if one.status == "passed":
            if leader is None or not are_tied(leader, one):
                leader = replace(one, rank=len(placed) + 1)
            placed.append(replace(one, rank=leader.rank))
    return recommend(placed)


def are_tied(one: Placing, other: Placing) -> bool:
    """Say whether the intervals of their times overlap."""
    faster, slower = sorted((one, other), key=lambda each: each.time)
    return (slower.low_ns or slower.time) <= (faster.high_ns or faster.time)


def _limits_reached(kernel: Placing, met: set[str], shown_to_run: set[str]) -> list[str]:
    """A refusal is for some other reason, if the kernel ran a neighbour that meets that case."""
    outcomes = kernel.edge_verdict["outcomes"] if kernel.edge_verdict else {}
    return [
        f"It fails the edge case {name}, which this size may meet."
        for name in sorted(met & outcomes.keys())
        if outcomes[name] in FAILURES or (outcomes[name] == "refused" and name not in shown_to_run)
    ]
