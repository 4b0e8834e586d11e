"""Picks the contract and the kernel for each call, from what was measured on exactly its case."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from catalog.contracts import StoredContract
from contests.contract import Contract
from contests.folders import shipped_names
from contests.limits import why_too_large
from evidence.models import Grid
from evidence.ranking import head_to_head
from planning.calls import Call, performers
from runner.errors import InputError
from runner.spec import Json

# A model is most often run by a serving engine.
MODES_BY_PREFERENCE = ("graph", "eager", "device")


@dataclass
class Pick:
    """Without a `best` kernel it is a gap, and `nearest` is the most similar case with a time."""

    call: Call
    # None where no contract performs the call. `case` then has the call's own sizes.
    contract: Contract | None
    case: Json
    measured: head_to_head.HeadToHead | None = None
    best: head_to_head.Placing | None = None
    nearest: Json | None = None
    # Why a request to measure it would be refused.
    refusal: str | None = None

    @property
    def is_described(self) -> bool:
        return bool(self.contract) and not self.call.unknown

    @property
    def pytorch(self) -> head_to_head.Placing | None:
        return self.measured.baseline if self.measured else None


def pick_kernels(
    calls: Sequence[Call], contracts: Sequence[StoredContract], grids: Mapping[str, Grid]
) -> list[Pick]:
    """`grids` are of one device and mode, by the names of their contracts.

    Times of different contracts do not rank together. So a call takes the first contract that has
    a kernel for it, or else the first that could be measured, and ours come first.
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
        pick.refusal = None if pick.best else _refusal(pick, loaded)
    return [min(some, key=lambda one: (not one.best, bool(one.refusal))) for some in options]


def is_cpu(name: str) -> bool:
    return name.lower().startswith("cpu")


def usual_mode(measured: Sequence[str]) -> str:
    return next((one for one in MODES_BY_PREFERENCE if one in measured), MODES_BY_PREFERENCE[0])


def _add_times(groups: Sequence[tuple[StoredContract, Grid, list[Pick]]]) -> None:
    """It takes the same few queries for any number of contracts."""
    head_to_head.load_cases([grid for _, grid, _ in groups])
    wanted, listed = [], {}
    for contract, grid, picks in groups:
        rows = listed[contract.name] = [*head_to_head.cases_in(contract, grid)]
        cases = [contract.complete(pick.case) for pick in picks]
        wanted.append((contract, grid, {r.workload_id: r.case for r in rows if r.case in cases}))
    found = head_to_head.read_cells_of_grids(wanted)
    for contract, _, picks in groups:
        for pick in picks:
            case = contract.complete(pick.case)
            pick.measured = next(
                (m for m in found if m.contract is contract and m.case == case), None
            )
            if pick.measured and pick.measured.recommendation:
                pick.best = pick.measured.recommendation.best
            else:
                others = [r.case for r in listed[contract.name] if r.rival_count and r.case != case]
                pick.nearest = _nearest(others, case, pick.call.shape_in(contract))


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


def _refusal(pick: Pick, contracts: Mapping[str, StoredContract]) -> str | None:
    if pick.call.unknown:
        return f"{pick.call.unknown} No contract describes that."
    if pick.contract is None:
        return f"No contract performs {pick.call.operation} with these sizes and options."
    if (loaded := contracts.get(pick.contract.name)) is None:
        return f"This server has not loaded the contract {pick.contract.name}."
    try:
        return why_too_large(loaded, loaded.case(pick.case))
    except InputError as error:
        return str(error)
