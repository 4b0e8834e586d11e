"""Describes the requests and answers for contracts."""

from typing import TypedDict

from rest_framework import serializers

from api.common.schema import Id, InPass, Level, Named, RankedRun, Timestamp, published_as
from api.edge_cases.schema import MatrixRow
from api.http.queries import HARDWARE, PassQuery, Query, name_field
from contests.facts import AdaptedLibrary, Signature, Tolerance
from evidence.recommending import StatedLimits
from runner.spec import MODES, Json, Pass


class SettingQuery(Query):
    hardware = name_field(f"{HARDWARE} By default the most measured GPU.")
    mode = serializers.ChoiceField(MODES, required=False, allow_blank=True)


class ListQuery(SettingQuery, PassQuery):
    pass


class GridQuery(ListQuery):
    case = name_field("Keeps the cases with these values, such as `hidden=4096,dtype=bf16`.")
    kernel = name_field("A submitted kernel to show beside the adapters, even if it wins nothing.")
    page = serializers.IntegerField(
        min_value=1,
        max_value=10**6,
        required=False,
        help_text="One page of the grid, as the site shows it. By default every case.",
    )


class MeasuredDevice(TypedDict):
    slug: str
    model: str
    modes: list[str]


class Setting(TypedDict):
    """The times in this answer are for `hardware` and `mode`.

    `devices` have results. One without `modes` has only outcomes of edge cases.
    """

    devices: list[MeasuredDevice]
    hardware: MeasuredDevice | None
    mode: str


published_as("Library")(AdaptedLibrary)


class Wins(TypedDict):
    """On how many cases a library is the fastest, or ties with the fastest."""

    library: str
    title: str
    cases: int


class ListedContract(TypedDict):
    """`libraries` hold a rank on any device. `bestGain` is over PyTorch's best built-in form.

    It leaves out the cases in which PyTorch has only a detour.
    """

    name: str
    title: str
    kind: str
    summary: str
    operation: str
    passes: list[Pass]
    libraries: list[str]
    adapterCount: int
    caseCount: int
    # The cases on which only two kernels have a rank, so that a win says little.
    twoKernelCases: int
    wins: list[Wins]
    bestGain: float | None


class ContractList(Setting, InPass):
    contracts: list[ListedContract]


@published_as("Kernel")
class GridKernel(Named):
    """An adapter, or else a submitted kernel that is asked for, wins, or is recommended.

    `calledKernel` is the catalog's.
    """

    library: AdaptedLibrary | None
    calls: str | None
    calledKernel: Named | None
    supports: str | None
    wins: int
    # On how many of the cases in this answer it is the kernel to ship.
    recommendations: int
    # Of its latest run here: its library, PyTorch, Triton and the driver.
    versions: dict[str, str]
    source: str | None
    # The versions that its edge cases were tried with here. It is empty where they were not.
    edgeCasePackages: dict[str, str]
    # Whether it was right on the usual values here, and every required edge case was tried.
    proven: bool


@published_as("Outcome")
class GridCell(TypedDict):
    """`ratio` is its time over the fastest's. A failed or flagged run has no `rank`."""

    kernel: str
    runId: Id
    status: str
    reason: str | None
    blamesKernel: bool
    medianNs: float | None
    lowNs: float | None
    highNs: float | None
    # The most GPU memory that a call holds beyond its inputs.
    peakBytes: int | None
    rank: int | None
    ratio: float | None
    evidence: Level
    observedAt: Timestamp


class RecommendedKernel(StatedLimits):
    """The fastest kernel that you may ship. `summary` says what it beat."""

    kernel: str
    runId: Id
    medianNs: float
    summary: str
    warnings: list[str]


class MeasuredCase(TypedDict):
    """Several `winners` are a tie. `rivals` counts the kernels with a rank."""

    case: Json
    cohortKey: str
    winners: list[str]
    # Those that no rival beats in time or in memory without losing in the other.
    unbeaten: list[str]
    recommended: RecommendedKernel | None
    rivals: int
    gainOverPytorch: float | None
    # What PyTorch does in each call, where it has no kernel for the case.
    pytorchDetour: str | None
    shareOfLimit: float | None
    results: list[GridCell]


class CaseSweep(TypedDict):
    """Cases that differ only in one axis, smallest first."""

    axis: str
    fixed: Json
    cases: list[MeasuredCase]


class CaseLimits(TypedDict):
    bytes: int
    flops: int


class GradientTolerance(Tolerance):
    norm: float


class Gradients(TypedDict):
    """`inputs` get a gradient. `reference` is the contract's leaner form of them, if it has one."""

    inputs: list[str]
    overwritten: list[str]
    tolerances: list[GradientTolerance]
    reference: str | None


@published_as("Contract")
class ContractDossier(ListedContract, Setting, InPass):
    signature: Signature
    # In the training pass, what a backward must give.
    gradients: Gradients | None
    # In the training pass, what Liger publishes for the same operation. It holds no rank here.
    reportedRuns: list[RankedRun]
    reference: str | None
    defaultCases: list[Json]
    kernels: list[GridKernel]
    sweeps: list[CaseSweep]
    edgeCases: list[MatrixRow]
    # How many cases pass the filter `case`, and how many pages they fill.
    matchingCases: int
    pageCount: int
    # For each axis, and `dtype`, the values that those cases have.
    axisValues: dict[str, list[str | int]]
    sameMeaning: list[Named]
    measurable: bool
    caseLimits: CaseLimits


class ContractReference(TypedDict):
    name: str
    title: str
    # Those that its signature fixes for inputs, whatever a case's dtype.
    inputDtypes: list[str]
    # The value of each axis that a case may leave out.
    defaults: Json


@published_as("Placing")
class AdapterPlacing(TypedDict):
    """How an adapter stands on one case."""

    case: Json
    runId: Id
    status: str
    medianNs: float | None
    rank: int | None
    rivals: int
    fastest: Named | None
    ratio: float | None


class VersionedTime(TypedDict):
    """`timeRatio` is over the versions before, as the geometric mean of the cohorts of both."""

    hardware: str
    versions: dict[str, str]
    runId: Id
    observedAt: Timestamp
    timeRatio: float | None
    sharedCohorts: int


class AdapterResults(Named, Setting, InPass):
    passes: list[Pass]
    contract: ContractReference
    library: AdaptedLibrary
    calls: str
    calledKernel: Named | None
    results: list[AdapterPlacing]
    acrossVersions: list[VersionedTime]
