"""Picks the contract and the kernel for each call, from what was measured at or around its size."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from catalog.contracts import StoredContract
from contests.contract import Contract
from contests.folders import shipped_names
from contests.limits import why_too_large
from evidence.models import Grid
from evidence.ranking import head_to_head
from evidence.ranking.head_to_head import Placing
from planning.calls import Call, performers
from planning.estimates import Estimate, are_tied, estimates_for, has_time, recommended
from planning.interpolation import work_of
from runner.errors import InputError
from runner.spec import Json

# A model is most often run by a serving engine.
MODES_BY_PREFERENCE = ("graph", "eager", "device")
# Of a shape that was measured at more sizes, estimates read this many on each side of the call's.
MAX_SIZES_A_SIDE = 32


@dataclass
class Pick:
    """Without a `best` kernel or an `estimate` it is a gap."""

    call: Call
    # None where no contract performs the call. `case` then has the call's own sizes.
    contract: Contract | None
    case: Json
    measured: head_to_head.HeadToHead | None = None
    best: Placing | None = None
    # Of the kernels that have no time on this case, fastest first.
    estimates: list[Estimate] = field(default_factory=list)
    # The one that is recommended, where there is no `best`.
    estimate: Estimate | None = None
    # Why a faster kernel is neither of those.
    warnings: list[str] = field(default_factory=list)
    # The most similar case with a time, where there is no `best`.
    nearest: Json | None = None
    # The nearest case of its shape with a kernel to recommend. A package calls its kernels.
    stand_in: head_to_head.HeadToHead | None = None
    # Why a request to measure it would be refused.
    refusal: str | None = None

    @property
    def is_described(self) -> bool:
        return bool(self.contract) and not self.call.unknown

    @property
    def chosen(self) -> Placing | None:
        return self.best or self.estimate

    @property
    def pytorch(self) -> Placing | None:
        """It is an estimate only beside an estimate."""
        if self.estimate:
            return self.time_of(lambda one: one.is_baseline and one.status == "passed")
        return self.measured.baseline if self.measured else None

    @property
    def pytorch_detour(self) -> str | None:
        """Say what PyTorch does for want of a kernel, if all its forms with a time do so."""
        if not self.estimate:
            # An estimate of a direct form does not make a measured detour a fair baseline.
            return self.measured.pytorch_detour if self.measured else None
        direct = self.time_of(lambda one: one.is_baseline and not one.detour)
        return self.pytorch.detour if self.pytorch and not direct else None

    @property
    def untimed(self) -> list[str]:
        """Name the adapters that take the case, and so might be faster, but have no time on it.

        Beside an estimate, another estimate counts as a time.
        """
        if not (self.contract and self.chosen):
            return []
        estimates = self.estimates if self.estimate else []
        tried = (*(self.measured.outcomes if self.measured else []), *estimates)
        slugs = {one.adapter.slug for one in tried if one.adapter}
        case = self.contract.complete(self.case)
        return [a.slug for a in self.contract.adapters if a.slug not in slugs and a.supports(case)]

    def time_of(self, is_wanted: Callable[[Placing], bool]) -> Placing | None:
        """Return the fastest such kernel that was measured, or else that has an estimate."""
        measured = filter(has_time, self.measured.outcomes if self.measured else [])
        return next(filter(is_wanted, (*measured, *self.estimates)), None)

    def step_ns(self, kernel: Placing) -> float:
        return kernel.time * self.call.calls_per_step

    def saving_ns(self, usual: Placing, better: Placing) -> float:
        """Return what a step gains by the change. A tie gains nothing."""
        return 0 if are_tied(usual, better) else max(0, self.step_ns(usual) - self.step_ns(better))


def pick_kernels(
    calls: Sequence[Call],
    contracts: Sequence[StoredContract],
    grids: Mapping[str, Grid],
    on_cpu: bool = False,
) -> list[Pick]:
    """`grids` are of one device and mode, by the names of their contracts.

    Times of different contracts do not rank together. So a call takes the first contract that has
    a measured kernel for it, or else an estimate, or else that could be measured. Ours come first.
    """
    ours, loaded = shipped_names(), {one.name: one for one in contracts}
    contracts = sorted(contracts, key=lambda one: one.name not in ours)
    options = [[Pick(c, one, c.case_in(one)) for one in performers(c, contracts)] for c in calls]
    options = [
        some or [Pick(call, None, {**call.sizes, "dtype": call.dtype})]
        for call, some in zip(calls, options, strict=True)
    ]
    picks = [pick for of_call in options for pick in of_call]
    timeable = defaultdict(list)
    for pick in picks:
        if pick.contract and pick.contract.name in grids and not pick.call.unknown:
            timeable[pick.contract.name].append(pick)
    _add_times([(loaded[name], grids[name], some) for name, some in timeable.items()])
    for pick in picks:
        pick.refusal = None if pick.best else _refusal(pick, loaded, on_cpu)
    return [
        min(some, key=lambda p: (not p.best, not p.estimate, bool(p.refusal))) for some in options
    ]


def is_cpu(name: str) -> bool:
    return name.lower().startswith("cpu")


def usual_mode(measured: Sequence[str]) -> str:
    return next((one for one in MODES_BY_PREFERENCE if one in measured), MODES_BY_PREFERENCE[0])


def _add_times(groups: Sequence[tuple[StoredContract, Grid, list[Pick]]]) -> None:
    """It takes the same few queries for any number of contracts."""
    head_to_head.load_cases([grid for _, grid, _ in groups])
    wanted, lines = [], []
    for contract, grid, picks in groups:
        rows = [*head_to_head.cases_in(contract, grid)]
        cases: dict[int, Json] = {}
        for pick in picks:
            # A contract that an early release stored does not say what it performs. Ours does.
            shape = pick.call.shape_in(pick.contract or contract)
            line = _line_through(contract, pick.case, shape, rows)
            lines.append((pick, contract, shape, line, rows))
            cases |= {row.workload_id: row.case for row in line}
        wanted.append((contract, grid, cases))
    found = {one.workload_id: one for one in head_to_head.read_cells_of_grids(wanted)}
    for pick, contract, shape, line, rows in lines:
        case = contract.complete(pick.case)
        measured = [found[row.workload_id] for row in line if row.workload_id in found]
        pick.measured = next((one for one in measured if one.case == case), None)
        usable = [one for one in measured if one.recommendation]
        nearest = _nearest([one.case for one in usable], case, shape)
        pick.stand_in = next((one for one in usable if one.case == nearest), None)
        traffic_axes = [axis for axis in case if axis not in shape]
        pick.estimates = estimates_for(contract, case, traffic_axes, measured)
        if pick.measured and (choice := pick.measured.recommendation):
            pick.best = choice.best
            pick.warnings = [*choice.warnings, *_faster_by_estimate(choice.best, pick.estimates)]
        else:
            if estimated := recommended(pick.estimates):
                pick.estimate = replace(estimated.best, rank=None)
                pick.warnings = estimated.warnings
            others = [row.case for row in rows if row.rival_count and row.case != case]
            pick.nearest = _nearest(others, case, shape)


def _faster_by_estimate(best: Placing, estimates: Sequence[Estimate]) -> list[str]:
    """An estimate never ranks with a time, but a plan at the next size would choose by it."""
    rival = (choice := recommended(estimates)) and choice.best
    if not rival or rival.time >= best.time or are_tied(rival, best):
        return []
    gain = best.time / rival.time
    return [f"{rival.name} has no time at this size, and an estimate {gain:.2f} times as fast."]


def _line_through(
    contract: Contract, given: Json, shape: Json, rows: Sequence[head_to_head.GridCase]
) -> list[head_to_head.GridCase]:
    """Return the measured cases that differ from the call's in nothing but their traffic."""
    try:
        case = contract.case(given)
        work = work_of(contract, case)
    except (InputError, ValueError):
        return []
    line = [row for row in rows if shape.items() <= row.case.items()]
    if len(line) <= MAX_SIZES_A_SIDE:
        return line
    line.sort(key=lambda row: work_of(contract, row.case))
    place = bisect(line, work, key=lambda row: work_of(contract, row.case))
    near = line[max(0, place - MAX_SIZES_A_SIDE) : place + MAX_SIZES_A_SIDE]
    return near + [row for row in line if row.case == case and row not in near]


def _nearest(cases: Sequence[Json], wanted: Json, shape: Json) -> Json | None:
    """The same dtype comes first, then the same weights, and then the same traffic."""

    sizes = [axis for axis in wanted if axis != "dtype"]
    weights = [axis for axis in sizes if axis in shape]

    def doublings(case: Json, axes: list[str]) -> float:
        return sum([_doublings(case[axis], wanted[axis]) for axis in axes])

    cases = [case for case in cases if case["dtype"] == wanted["dtype"]] or cases
    return min(cases, key=lambda c: (doublings(c, weights), doublings(c, sizes)), default=None)


@lru_cache(maxsize=4096)
def _doublings(one: int | str, other: int | str) -> float:
    """Two choices that are no sizes count as one doubling apart."""
    if isinstance(one, int) and isinstance(other, int) and min(one, other) > 0:
        return abs(math.log2(one / other))
    return one != other


def _refusal(pick: Pick, contracts: Mapping[str, StoredContract], on_cpu: bool) -> str | None:
    if pick.call.unknown:
        return f"{pick.call.unknown} No contract describes that."
    if pick.contract is None:
        return f"No contract performs {pick.call.operation} with these sizes and options."
    if (loaded := contracts.get(pick.contract.name)) is None:
        return f"This server has not loaded the contract {pick.contract.name}."
    try:
        case = loaded.case(pick.case)
        too_large = why_too_large(loaded, case)
    except InputError as error:
        return str(error)
    except ValueError:
        return "Its work is too large to count."
    if not any(one.supports(case) and (one.runs_on_cpu or not on_cpu) for one in loaded.adapters):
        return f"No adapter of {loaded.name} supports this case{' on a CPU' * on_cpu}."
    return too_large
