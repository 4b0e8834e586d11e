"""Keeps each contract's current cells in a table, so that no page reads more runs than it shows."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from django.db.models import F

from catalog.contracts import StoredContract, case_of, contract_of
from catalog.db.batches import batches
from catalog.models import Operation, Workload
from evidence.models import Cell, Cohort, Grid, Run
from evidence.ranking.head_to_head import GridSummary, HeadToHead, Placing, cases_in, read_cells
from evidence.ranking.policy import RETIRED
from evidence.ranking.releases import Release, release_of
from runner.result import blames_kernel
from runner.spec import PASSES, Json

# With its pass, these columns of a cohort say which grid it is in.
GRID_KEY = ("workload__operation", "hardware", "mode")


class _Share(NamedTuple):
    """What one case adds to its grid's summary."""

    workload_id: int
    rival_count: int
    ranked_libraries: list[str]
    winning_libraries: list[str]
    winning_slugs: list[str]
    gain: float | None


def update_grids(cohort_ids: Collection[int]) -> None:
    """Store the current cells of these cohorts. Call it in the transaction that ranked them."""
    ours = Cohort.objects.filter(pk__in=cohort_ids).of_contracts()
    # In order, so that all writers lock grids in the same order.
    rows = sorted(
        (operation_id, hardware_id, mode, name, workload_id)
        for name in PASSES
        for operation_id, hardware_id, mode, workload_id in ours.of_pass(name).values_list(
            *GRID_KEY, "workload"
        )
    )
    operations = Operation.objects.in_bulk({operation_id for operation_id, *_ in rows})
    for (operation_id, hardware_id, mode, name), group in groupby(rows, itemgetter(0, 1, 2, 3)):
        if (contract := contract_of(operations[operation_id])) and name in contract.passes:
            grid, _ = Grid.objects.select_for_update().get_or_create(
                operation_id=operation_id, hardware_id=hardware_id, mode=mode, pass_name=name
            )
            _update(contract.in_pass(name), grid, {row[-1] for row in group})


def discard_grids(operation: Operation) -> None:
    """Have the next refresh rank a contract's runs and build its grids anew."""
    Grid.objects.filter(operation=operation).delete()
    Cohort.objects.filter(workload__operation=operation).update(ranking_version=0)


def _update(contract: StoredContract, grid: Grid, workload_ids: set[int]) -> None:
    cases = {one.workload_id: one.case for one in cases_in(contract, grid)}
    for batch in batches(workload_ids):
        grid.cells.filter(workload__in=batch).delete()
        Cell.objects.bulk_create(current_cells(grid, batch))
        manifests = Workload.objects.filter(pk__in=batch).values_list("pk", "manifest")
        cases |= {pk: case_of(contract, manifest) for pk, manifest in manifests}
    shares = {row[0]: _Share(*row) for row in grid.shares if row[0] not in workload_ids}
    unread = {pk: case for pk, case in cases.items() if pk not in shares}
    shares |= {one.workload_id: _share(one) for one in read_cells(contract, grid, unread)}
    if not (cases := {pk: case for pk, case in cases.items() if pk in shares}):
        grid.delete()
        return
    axis = _sweep_axis(contract, cases.values())
    grid.cases = [
        [pk, shares[pk].rival_count, *cases[pk].values()] for pk in _in_sweeps(cases, axis)
    ]
    grid.shares = [shares[pk] for pk in cases]
    grid.summary = _summary(grid.shares, axis)
    grid.save()


def current_cells(grid: Grid, workload_ids: list[int]) -> list[Cell]:
    """Build these cases' cells, from the current revision of the contract and of each adapter."""
    cohorts = Cohort.objects.filter(
        workload__in=workload_ids, profile=Cohort.Profile.OURS, mode=grid.mode
    ).on_card(grid.hardware_id)
    rows = (
        Run.objects.current()
        .filter(cohort__in=cohorts.values("pk"))
        .values(
            *("pk", "status", "observed_at", "standing__rank", "implementation"),
            *("cohort", "cohort__size", "cohort__workload", "standing__exclusions"),
            packages=F("result_file__document__software__packages"),
        )
    )
    by_case: dict[int, list[Any]] = defaultdict(list)
    for row in rows:
        if RETIRED not in (row["standing__exclusions"] or ()):
            by_case[row["cohort__workload"]].append(row)
    cells = []
    for workload_id, runs in by_case.items():
        # A new protocol opens a new cohort, whose times cannot be set beside the old one's.
        cohort_id = max(runs, key=itemgetter("cohort__size", "observed_at"))["cohort"]
        by_kernel = {
            row["implementation"]: row["pk"]
            for row in sorted(runs, key=_precedence)
            if row["cohort"] == cohort_id or row["status"] != "passed"
        }
        cells += [Cell(run_id=pk, grid=grid, workload_id=workload_id) for pk in by_kernel.values()]
    return cells


def _precedence(row: Any) -> tuple[bool, bool, Release, datetime]:
    """Order one kernel's runs on a case, of which the last stands for it.

    That is the latest verdict on its newest release. A worker that lacks its library gives none.
    """
    is_verdict = row["standing__rank"] is not None or blames_kernel(row["status"])
    was_tried = is_verdict or row["status"] != "unsupported"
    return is_verdict, was_tried, release_of(row["packages"]), row["observed_at"]


def _sweep_axis(contract: StoredContract, cases: Collection[Json]) -> str:
    """Return the size along which the cases fall into the fewest groups."""
    sizes = [axis.name for axis in contract.axes if not axis.choices] or [contract.axes[0].name]
    return min(sizes, key=lambda axis: len({tuple((one | {axis: 0}).values()) for one in cases}))


def _in_sweeps(cases: dict[int, Json], axis: str) -> list[int]:
    """Put together the cases that differ only in the axis, with the longest such sweep first."""
    others = {pk: tuple((case | {axis: 0}).values()) for pk, case in cases.items()}
    lengths = Counter(others.values())
    return sorted(cases, key=lambda pk: (-lengths[others[pk]], others[pk], cases[pk][axis]))


def _share(one: HeadToHead) -> _Share:
    def libraries(placings: list[Placing]) -> list[str]:
        return [*dict.fromkeys(p.adapter.library.name for p in placings if p.adapter)]

    # The first of one has beaten nothing.
    winners = one.winners if len(one.ranked) > 1 else []
    return _Share(
        workload_id=one.workload_id,
        rival_count=len(one.ranked),
        ranked_libraries=libraries(one.ranked),
        winning_libraries=libraries(winners),
        winning_slugs=[winner.slug for winner in winners],
        # A detour is easy to beat, so that gain is no headline.
        gain=one.gain if winners and not one.pytorch_detour else None,
    )


def _summary(shares: list[_Share], axis: str) -> GridSummary:
    return {
        "caseCount": len(shares),
        "sweepAxis": axis,
        "rankedLibraries": sorted({name for one in shares for name in one.ranked_libraries}),
        "libraryWins": Counter(n for one in shares for n in one.winning_libraries).most_common(),
        "kernelWins": Counter(slug for one in shares for slug in one.winning_slugs),
        "bestGain": max((one.gain for one in shares if one.gain), default=None),
        "twoKernelCases": sum(one.rival_count == 2 for one in shares),
    }
