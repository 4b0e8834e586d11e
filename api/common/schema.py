"""Describes the pieces of JSON that several resources share."""

from collections.abc import Callable
from typing import Annotated, Literal, TypedDict, TypeVar

from msgspec import Meta

from runner.spec import Pass

Timestamp = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
Id = Annotated[str, Meta(extra_json_schema={"format": "uuid"})]
Cursor = Annotated[str, Meta(description="Pass it as `cursor` for the next page.")]
Level = Literal["reported", "reproducible", "verified", "replicated"]
Profile = Literal["source_native", "strict_exact"]
Quantity = Literal["time", "memory"]

Shape = TypeVar("Shape", bound=type)


def published_as(name: str) -> Callable[[Shape], Shape]:
    """Give a shape another name in the OpenAPI document, whose names clients are generated from."""

    def rename(shape: Shape) -> Shape:
        shape.__name__ = name
        return shape

    return rename


@published_as("Problem")
class ProblemDetails(TypedDict):
    """An RFC 9457 document. Match on `code`. `detail` names the field at fault."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    requestId: Id


class Named(TypedDict):
    name: str
    slug: str


class Fact(TypedDict):
    key: str
    value: str


class Attribution(TypedDict):
    """Whom a copy of this answer must credit."""

    source: str
    text: str
    url: str | None
    license: str | None


class Credited(TypedDict):
    attributions: list[Attribution]


class Page(Credited):
    nextCursor: Cursor | None
    generatedAt: Timestamp


class CountedPage(Page):
    """`total` counts the rows of all its pages."""

    total: int


class SourceReference(TypedDict):
    name: str
    kind: str
    url: str | None
    license: str | None
    attribution: str
    externalId: str | None
    observedAt: Timestamp | None


class Publisher(SourceReference):
    slug: str


class License(TypedDict):
    """`concluded` is an SPDX expression, and is never guessed."""

    declared: str | None
    concluded: str | None


class Install(TypedDict):
    kind: str
    command: str


class Reason(TypedDict):
    code: str
    reason: str


@published_as("Withdrawal")
class RunWithdrawal(TypedDict):
    at: Timestamp
    reason: str


class Interval(TypedDict):
    low: float
    high: float


@published_as("Measurement")
class Statistic(TypedDict):
    metric: str
    unit: str
    statistic: str
    value: float
    sampleCount: int | None


class Primary(Statistic):
    """The number that a run is ranked by, in its publisher's own unit. Lower is better."""

    uncertainty: Interval | None


@published_as("Hardware")
class HardwareSummary(TypedDict):
    model: str
    architecture: str | None


class InCohort(TypedDict):
    cohortKey: str
    cohortSize: int
    workloadSummary: str
    hardware: HardwareSummary
    protocolSummary: str


class Mismatch(TypedDict):
    field: str
    requested: str
    observed: str


class RunFacts(TypedDict):
    runId: Id
    implementation: Named
    project: Named
    operation: Named
    primary: Primary | None
    evidence: Level
    rank: int | None
    tiedWithPrevious: bool
    license: License
    install: Install | None
    sourceAvailable: bool
    disputed: bool
    doubts: list[Reason]


class RankedRun(RunFacts, InCohort):
    """A passed run. Its rank holds only within its cohort."""

    revision: str | None
    framework: str | None
    language: str
    solScore: float | None
    referenceSpeedup: float | None
    # Ours is the most that a call holds beyond its inputs. Liger's counts the inputs too.
    peakBytes: int | None
    baseline: bool
    match: Literal["exact", "compatible"]
    mismatches: list[Mismatch]
    installable: bool
    lastTestedAt: Timestamp
    indexedAt: Timestamp
    stale: bool
    modelWritten: bool
    source: str
    caveats: list[str]
    attestations: int


class FailedRun(InCohort):
    runId: Id
    implementation: Named
    status: str
    reason: str | None
    blamesKernel: bool
    observedAt: Timestamp


class Replication(TypedDict):
    """The same kernel on another physical GPU of the same model."""

    runId: Id
    hardware: str
    deviceUuid: str
    primary: Primary
    agrees: bool


@published_as("Step")
class TimeStep(TypedDict):
    """A time, set against the one before it."""

    at: Timestamp
    runId: Id
    implementation: Named
    project: Named
    evidence: Level
    rank: int | None
    value: Primary
    previousValue: Primary | None
    previousSlug: str | None
    improvementPct: float | None
    tied: bool
    diffUrl: str | None


class LicenseStatement(TypedDict):
    path: str
    kind: str
    statement: str
    spdx: str | None


# Python has taken the word `pass`, so no class can declare it.
InPass = TypedDict("InPass", {"pass": Pass})
