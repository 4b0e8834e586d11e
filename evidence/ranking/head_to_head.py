"""Reads how a contract's kernels stand against each other, on each case, GPU and mode."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, TypedDict
from uuid import UUID

from django.db.models import BooleanField, ExpressionWrapper, QuerySet

from catalog.contracts import StoredContract
from catalog.db.batches import batches
from catalog.db.prepared import prepared
from catalog.models import Implementation
from catalog.source import is_obtainable
from contests.contract import BASELINE_LIBRARY, Adapter
from evidence.models import Cell, Grid
from evidence.ranking.policy import EdgeVerdict
from evidence.recommending import Recommendation, obstacles_to_shipping, recommend
from runner.spec import Json, Pass

# Peaks of memory that lie closer than this count as the same.
SAME_MEMORY_RATIO = 1.01


class GridSummary(TypedDict):
    """What holds for a whole grid. A tie is a win for each, and the first of one wins nothing."""

    caseCount: int
    sweepAxis: str
    rankedLibraries: list[str]
    # The library that wins most comes first.
    libraryWins: list[tuple[str, int]]
    # By slug.
    kernelWins: dict[str, int]
    bestGain: float | None
    twoKernelCases: int


class GridCase(NamedTuple):
    workload_id: int
    # How many kernels have a rank on it.
    rival_count: int
    # Each axis in the contract's order, and then `dtype`.
    case: Json


@dataclass(frozen=True)
class Placing:
    """The run that stands for one kernel on one case."""

    kernel_id: int
    slug: str
    name: str
    # None for a kernel that someone submitted.
    adapter: Adapter | None
    obstacles: list[str]
    cohort_key: str
    run_id: str
    run_pk: int
    run_status: str
    median_ns: float | None
    low_ns: float | None
    high_ns: float | None
    # None for a run that failed or is flagged.
    rank: int | None
    level: str
    observed_at: datetime
    edge_verdict: EdgeVerdict | None
    peak_bytes: int | None = None

    @property
    def status(self) -> str:
        """Return the run's, unless a required edge case overrules its pass."""
        failure = self.edge_verdict and self.edge_verdict["failure"]
        return failure["status"] if failure and self.run_status == "passed" else self.run_status

    @property
    def time(self) -> float:
        return self.median_ns or 0

    @property
    def is_baseline(self) -> bool:
        return self.adapter is not None and self.adapter.library.name == BASELINE_LIBRARY

    @property
    def detour(self) -> str | None:
        return self.adapter.detour if self.adapter else None


@dataclass(frozen=True)
class HeadToHead:
    contract: StoredContract
    workload_id: int
    case: Json
    # Those with a rank come first, fastest first.
    outcomes: list[Placing]

    @property
    def cohort_key(self) -> str:
        """Return that of the times, since a failure may lie in another cohort."""
        return min(self.outcomes, key=lambda one: one.run_status != "passed").cohort_key

    @cached_property
    def ranked(self) -> list[Placing]:
        return [outcome for outcome in self.outcomes if outcome.rank is not None]

    @cached_property
    def recommendation(self) -> Recommendation[Placing] | None:
        return recommend(self.outcomes)

    @property
    def winners(self) -> list[Placing]:
        """Return the fastest kernel, followed by those that tie with it."""
        return [outcome for outcome in self.ranked if outcome.rank == self.ranked[0].rank]

    @property
    def unbeaten(self) -> list[Placing]:
        """Return those that no rival beats in time or in memory without losing in the other."""
        known = [(p, p.rank, p.peak_bytes) for p in self.outcomes if p.rank]
        points = [(one, rank, peak) for one, rank, peak in known if isinstance(peak, int)]
        return [
            one
            for one, rank, peak in points
            if not any(
                (other_rank < rank and other_peak <= peak * SAME_MEMORY_RATIO)
                or (other_rank == rank and other_peak * SAME_MEMORY_RATIO < peak)
                for _, other_rank, other_peak in points
            )
        ]

    @property
    def baseline(self) -> Placing | None:
        """Return PyTorch's fastest built-in form."""
        return next((one for one in self.ranked if one.is_baseline), None)

    @property
    def pytorch_detour(self) -> str | None:
        """Say what PyTorch does for want of a kernel, if all its forms with a rank do so."""
        detours = [one.adapter.detour for one in self.ranked if one.adapter and one.is_baseline]
        return detours[0] if detours and all(detours) else None

    @property
    def gain(self) -> float | None:
        """Return how many times as fast as the baseline the winner is, unless all are detours."""
        if all(one.detour for one in self.ranked if one.is_baseline):
            return None
        best_ns = self.ranked[0].median_ns if self.ranked else None
        baseline_ns = self.baseline and self.baseline.median_ns
        return baseline_ns / best_ns if baseline_ns and best_ns else None

    def ratio(self, outcome: Placing) -> float | None:
        """Return how many times as long as the fastest a ranked kernel takes."""
        best_ns = outcome.rank and self.ranked[0].median_ns
        return round(outcome.median_ns / best_ns, 3) if best_ns and outcome.median_ns else None


@prepared
def grids_of(operation_ids: Collection[int], *, pass_name: Pass = "forward") -> QuerySet[Grid]:
    """Return these contracts' grids. Their lists of cases, which may be long, load when read."""
    grids = Grid.objects.filter(operation__in=operation_ids, pass_name=pass_name)
    return grids.select_related("hardware").defer("cases", "shares")


def load_cases(grids: Sequence[Grid]) -> None:
    """Read the cases of all these grids in one query."""
    cases = dict(_cases([grid.pk for grid in grids]))
    for grid in grids:
        grid.cases = cases[grid.pk]


def cases_in(contract: StoredContract, grid: Grid) -> Iterator[GridCase]:
    names = [*(axis.name for axis in contract.axes), "dtype"]
    for workload_id, rival_count, *values in grid.cases:
        yield GridCase(workload_id, rival_count, dict(zip(names, values, strict=True)))


def head_to_heads(contract: StoredContract, grid: Grid | None) -> list[HeadToHead]:
    """Return every case of a grid."""
    if grid is None:
        return []
    return read_cells(contract, grid, {c.workload_id: c.case for c in cases_in(contract, grid)})


def read_cells(contract: StoredContract, grid: Grid, cases: Mapping[int, Json]) -> list[HeadToHead]:
    """Return those of the cases, given by their workloads' keys, that have cells in the grid."""
    return read_cells_of_grids([(contract, grid, cases)])


def read_cells_of_grids(
    wanted: Sequence[tuple[StoredContract, Grid, Mapping[int, Json]]],
) -> list[HeadToHead]:
    """Do as `read_cells` for one grid of each of several contracts, in the same two queries."""
    grid_ids = [grid.pk for _, grid, _ in wanted]
    workload_ids = (pk for _, _, cases in wanted for pk in cases)
    cells = [_Cell._make(row) for batch in batches(workload_ids) for row in _cells(grid_ids, batch)]
    adapters = {a.lineage: a for contract, _, _ in wanted for a in contract.adapters}
    kernels = {
        pk: _Kernel(
            slug,
            name,
            adapters.get(lineage),
            obstacles_to_shipping(license_, is_obtainable=can_be_had),
        )
        for batch in batches({cell.kernel_id for cell in cells})
        for pk, slug, name, lineage, license_, can_be_had in _kernels(batch)
    }
    placings = defaultdict(list)
    for cell in cells:
        placings[cell.workload_id].append(_placing(cell, kernels[cell.kernel_id]))
    return [
        HeadToHead(contract, workload_id, case, sorted(placings[workload_id], key=_best_first))
        for contract, _, cases in wanted
        for workload_id, case in cases.items()
        if workload_id in placings
    ]


class _Kernel(NamedTuple):
    slug: str
    name: str
    adapter: Adapter | None
    obstacles: list[str]


class _Cell(NamedTuple):
    workload_id: int
    kernel_id: int
    cohort_key: str
    public_id: UUID
    run_pk: int
    status: str
    median_ns: float | None
    low_ns: float | None
    high_ns: float | None
    rank: int | None
    level: str
    observed_at: datetime
    edge_verdict: EdgeVerdict | None
    peak_bytes: int | None


def _placing(cell: _Cell, kernel: _Kernel) -> Placing:
    return Placing(
        kernel_id=cell.kernel_id,
        slug=kernel.slug,
        name=kernel.name,
        adapter=kernel.adapter,
        obstacles=kernel.obstacles,
        cohort_key=cell.cohort_key,
        run_id=str(cell.public_id),
        run_pk=cell.run_pk,
        run_status=cell.status,
        median_ns=cell.median_ns,
        low_ns=cell.low_ns,
        high_ns=cell.high_ns,
        rank=cell.rank,
        level=cell.level,
        observed_at=cell.observed_at,
        edge_verdict=cell.edge_verdict,
        peak_bytes=cell.peak_bytes,
    )


def _best_first(one: Placing) -> tuple[bool, float, str]:
    return one.rank is None, one.time, one.slug


@prepared
def _cases(grid_ids: Collection[int]) -> QuerySet[Grid, tuple[int, Any]]:
    return Grid.objects.filter(pk__in=grid_ids).values_list("pk", "cases")


@prepared
def _cells(grid_ids: Collection[int], workload_ids: Collection[int]) -> QuerySet[Cell, Any]:
    """Return the fields of each `_Cell`."""
    return Cell.objects.filter(grid__in=grid_ids, workload__in=workload_ids).values_list(
        *("workload", "run__implementation", "run__cohort__key"),
        *("run__public_id", "run", "run__status", "run__value", "run__low", "run__high"),
        *("run__standing__rank", "run__standing__level", "run__observed_at"),
        *("run__standing__edge_verdict", "run__manifest__run__spec__peakBytes"),
    )


@prepared
def _kernels(ids: Collection[int]) -> QuerySet[Implementation, Any]:
    return Implementation.objects.filter(pk__in=ids).values_list(
        *("pk", "slug", "name", "lineage", "license_concluded"),
        ExpressionWrapper(is_obtainable(), BooleanField()),
    )
