"""Describes the requests and answers for searches."""

from typing import Literal, TypedDict

from rest_framework import serializers

from api.cohorts.schema import CohortChoice, CohortSummary, Head
from api.common import schema as common
from api.common.schema import published_as
from api.http.queries import CURSOR, Query, Text, name_field
from api.operations.schema import OperationSummary
from api.reported.schema import ReportedDevice, ReportedPoint
from api.skills.schema import ListedSkill
from evidence.recommending import StatedLimits
from runner.spec import Json
from search import grammar

Correction = TypedDict("Correction", {"from": str, "to": str})


class Size(TypedDict):
    axis: str | None
    low: int
    high: int | None
    negated: bool
    text: str


class Filter(TypedDict):
    key: str
    value: str
    negated: bool
    strict: bool


class Reading(TypedDict):
    """How the query was read."""

    terms: list[str]
    excludedWords: list[str]
    corrections: list[Correction]
    unknownWords: list[str]
    sizes: list[Size]
    filters: list[Filter]
    code: str | None


class Delivery(TypedDict):
    command: str | None
    deployable: bool
    notDeployableBecause: list[str]


@published_as("Offer")
class OfferedRun(common.RankedRun, Delivery):
    """A run, with the one `command` that gets its kernel."""


class RunnerUp(TypedDict):
    runId: common.Id
    implementation: common.Named
    timeRatio: float | None


class Rivals(TypedDict):
    """Counts the other kernels of its case. `runnerUp` is the best of those that it beat."""

    beaten: int
    tied: int
    faster: int
    runnerUp: RunnerUp | None


class CalledLibrary(TypedDict):
    """What a contract's adapter calls. The offer's own `license` is that of the adapter."""

    name: str
    calls: str
    license: str


@published_as("Recommendation")
class RecommendedRun(OfferedRun, StatedLimits):
    """`summary` says in a sentence what it beat, and `warnings` what is known against it."""

    library: CalledLibrary | None
    rivals: Rivals
    summary: str
    warnings: list[str]


class ExcludedOffer(OfferedRun):
    reasons: list[common.Reason]


class FoundImplementation(Delivery):
    implementation: common.Named
    operation: common.Named
    language: str
    license: common.License
    install: common.Install | None
    architectures: list[str]
    sourceAvailable: bool


# `forward`, `training` or a publisher's `backward`. It is null where none is stated.
TimedPass = TypedDict("TimedPass", {"pass": str | None})


class ResolvedCohort(CohortSummary, TimedPass):
    key: str
    mode: str | None


class CohortOption(CohortChoice):
    head: Head


class Groups(TypedDict):
    exact: list[OfferedRun]
    compatible: list[OfferedRun]
    supportedUnmeasured: list[FoundImplementation]
    reported: list[OfferedRun]


class Overflow(TypedDict):
    """How many rows each group leaves out."""

    exact: int
    compatible: int
    supportedUnmeasured: int
    reported: int


class Neighbour(TypedDict):
    workloadId: common.Id
    label: str
    value: int
    runs: int
    head: Head
    cohortKey: str
    query: str


class Nearest(TypedDict):
    """The closest measured cases, where none fits. No time is interpolated."""

    axis: str | None
    requested: int | None
    below: Neighbour | None
    above: Neighbour | None
    cases: list[OfferedRun]


class Amount(TypedDict):
    value: float
    unit: str


class MatchTotals(TypedDict):
    matching: int
    withSource: int
    best: Amount | None
    facetLabel: str | None


class Match(OperationSummary):
    """`differs` says how it is another operation than the one asked for. It then has no picks."""

    aliases: list[str]
    runs: int
    lastObservedAt: common.Timestamp | None
    match: MatchTotals
    bestEligible: OfferedRun | None
    bestDeployable: OfferedRun | None
    differs: str | None


class FacetValue(TypedDict):
    value: str
    operations: int
    query: str


class Facet(TypedDict):
    key: str
    values: list[FacetValue]


class ChosenFilter(TypedDict):
    """`query` is the search without it."""

    text: str
    query: str


class SourceLine(TypedDict):
    number: int
    text: str


class SourceMatch(TypedDict):
    implementation: common.Named
    operation: common.Named
    path: str
    implementationCount: int
    lineCount: int
    lines: list[SourceLine]


class Resolution(TypedDict):
    cohort: ResolvedCohort | None
    cohortOptions: list[CohortOption]
    bestEligible: RecommendedRun | None
    bestVerified: RecommendedRun | None
    bestDeployable: RecommendedRun | None
    groups: Groups
    overflow: Overflow
    excluded: list[ExcludedOffer]
    nearest: Nearest | None
    sources: list[common.SourceReference]


class ReportedAnswer(TypedDict):
    """Engines' times for one case, as others report them. They never rank, and are never a pick."""

    contract: common.Named
    hardware: ReportedDevice
    case: Json
    numberFormat: str
    # No time is reported for the sizes asked for, and `case` is the nearest that has one.
    isNearest: bool
    summary: str
    results: list[ReportedPoint]
    # How what was timed differs from the contract's signature.
    differences: list[str]
    credit: str
    # The contract's page on this server, for that GPU.
    pagePath: str


class ToMeasure(TypedDict):
    """A contract's case that is not measured as asked. Sizes that were not named are usual ones.

    `command` measures it on your own GPU. The other two ask this server's workers, and are null
    for a case that is too large for them, or a GPU that is not known here.
    """

    contract: common.Named
    case: Json
    gpu: str | None
    command: str
    workersCommand: str | None
    formPath: str | None


class Search(common.Page, Resolution):
    """The operations that match, and the kernels to use for the first that has an answer."""

    query: str
    interpretation: str
    reading: Reading
    hints: list[str]
    # The shipped models that the search names. `/models/{slug}` has each one's plan.
    models: list[common.Named]
    # Whether `cohort` has the sizes of one of them. It is null unless a contract answers for one.
    isModelsCase: bool | None
    mode: Literal["exact", "chooser", "none"]
    operation: common.Named | None
    # What decides the picks and the order of a ranking. Each `rank` is by time.
    orderedBy: Literal["time", "memory"]
    policyVersion: str
    reported: ReportedAnswer | None
    toMeasure: ToMeasure | None
    matches: list[Match]
    matchCount: int
    facets: list[Facet]
    chosenFilters: list[ChosenFilter]
    implementations: list[FoundImplementation]
    skills: list[ListedSkill]
    skillCount: int
    sourceMatches: list[SourceMatch]
    moreSourceMatches: bool


class Batch(TypedDict):
    results: list[Search]
    generatedAt: common.Timestamp


DEFAULT_MATCHES = 10


def query_field() -> Text:
    return Text(
        max_length=grammar.MAX_QUERY_CHARACTERS,
        allow_blank=True,
        default="",
        help_text="A sentence, `key:value` filters, or both.",
    )


class SearchQuery(Query):
    q = query_field()
    cohort = name_field("The `key` of one of `cohortOptions`.")
    cursor = name_field(CURSOR)
    limit = serializers.IntegerField(min_value=1, max_value=50, default=DEFAULT_MATCHES)
