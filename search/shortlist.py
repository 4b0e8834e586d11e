"""Chooses the cases that answer a query, and says why a kernel is passed over."""

from collections.abc import Collection
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from catalog.contracts import StoredContract, contracts_among
from catalog.db.prepared import prepared
from catalog.models import Implementation
from evidence.models import Cohort, EdgeReportFile, Run, Standing
from evidence.ranking.edge_cases import failed_kernels, standing_outcomes, stated_outcomes
from evidence.units import format_peak_memory
from runner.spec import Pass
from search.cases import TimedCase
from search.criteria import Criteria
from search.resolving import CaseOffer, Survey

MAX_ROWS = 20
MAX_NEAREST = 5


class Unranked(NamedTuple):
    pk: int
    operation_id: int
    install_command: str
    architectures: list[str]
    has_edge_reports: bool
    lineage: str


class Shortlist(NamedTuple):
    """`exact` fits the query, and its first is the answer. `nearest` stands in if that has none."""

    exact: list[TimedCase]
    compatible: list[TimedCase]
    nearest: list[TimedCase]
    bracket: dict[str, TimedCase]
    ranking: list[CaseOffer]
    verified: list[CaseOffer]
    deployable: list[CaseOffer]


def shortlist(survey: Survey, operation_ids: list[int], key: str | None) -> Shortlist | None:
    """Return None if the user chose a case by a `key` that does not fit the query."""
    cases = survey.cases(operation_ids)
    exact = sorted((case for case in cases if not case.mismatches), key=lambda c: c.key != key)
    if key and key not in (case.key for case in exact):
        return None
    ranking = survey.fastest(exact[:1], MAX_ROWS)
    # A cohort that the user chose is the only one that answers.
    searched = exact[:1] if key else exact
    verified = [case for case in searched if survey.tally(case).verified][:1]
    deployable = [case for case in searched if survey.tally(case).deployable][:1]
    others = [case for case in cases if case not in exact[:1] and survey.tally(case).eligible]
    return Shortlist(
        exact=exact,
        compatible=[case for case in others if not case.is_on_other_hardware_or_dtype],
        nearest=[] if ranking else others[:MAX_NEAREST],
        bracket={} if ranking else _bracket(others),
        ranking=ranking,
        verified=survey.fastest(verified, kind="verified"),
        deployable=survey.recommended(deployable),
    )


def failed_filters(offer: CaseOffer, criteria: Criteria, *, is_served: bool) -> dict[str, str]:
    """Return a sentence for each filter that the offer fails, by the filter's key."""
    run, kernel = offer.run, offer.run.implementation
    outcomes = offer.edge_verdict["outcomes"] if offer.edge_verdict else {}
    edges = (one.value for one in criteria.query.on("edge"))
    peak = run.peak_memory_bytes
    observed = {
        "memory": f"Its peak memory is {'not known' if peak is None else format_peak_memory(peak)}",
        "edge": "Its outcome is "
        + ", ".join(f"{outcomes.get(name, 'not known')} on {name}" for name in edges),
        "license": f"Its licence is {kernel.license_concluded or 'unknown'}",
        "trust": f"Its evidence is {run.standing.level}",
        "language": f"Its language is {kernel.language}",
        "framework": f"Its framework is {kernel.framework or 'not stated'}",
        "author": f"It is by {kernel.project.name}",
        "source": f"Its source is {'not ' * (not is_served)}served here"
        if all(one.value in ("true", "false") for one in criteria.query.on("source"))
        else "Its publisher or its source does not fit",
        "installable": f"It has {'an' if kernel.install_command else 'no'} install line",
    }
    asked = {key: " ".join(map(str, criteria.query.on(key))) for key in offer.failed}
    return {key: f"{observed[key]}, against `{text}`." for key, text in asked.items()}


def unmeasured(
    operation_ids: list[int], criteria: Criteria, first_ids: list[int]
) -> tuple[list[Implementation], int]:
    """Return the unmeasured kernels to show, `first_ids` first, and how many more there are."""
    ids = list(dict.fromkeys([*first_ids, *_own_unmeasured(operation_ids, criteria)]))
    shown = sorted(_described(ids[:MAX_ROWS]), key=lambda kernel: ids.index(kernel.pk))
    return shown, len(ids[MAX_ROWS:])


def _own_unmeasured(operation_ids: list[int], criteria: Criteria) -> list[int]:
    """Return the unranked kernels that do not rule out the GPU, newest first."""
    query = criteria.query
    is_strict = any(one.is_strict for one in (*query.on("gpu"), *query.on("arch")))
    return [
        kernel.pk
        for kernel in unranked(operation_ids, criteria)
        if criteria.admits_declared(kernel.architectures) or not (kernel.architectures or is_strict)
    ]


def unranked(operation_ids: Collection[int], criteria: Criteria) -> list[Unranked]:
    """Return the latest revisions that pass their own filters and have no rank and no failure.

    The newest come first.
    """
    if criteria.query.on("trust") or criteria.query.on("memory"):
        return []
    condition, pass_name = Q(*criteria.on_kernels.values()), criteria.query.contract_pass
    is_training = pass_name == "training"
    rows = [*map(Unranked._make, _unranked(operation_ids, condition, is_training=is_training))]
    contracts = [*contracts_among({one.operation_id for one in rows}).values()]
    lacking = _lineages_without_pass(contracts, pass_name)
    rows = [one for one in rows if one.lineage not in lacking]
    tried = [one.pk for one in rows if one.has_edge_reports]
    if criteria.query.on("edge"):
        in_pass = [one.in_pass(pass_name) for one in contracts if pass_name in one.passes]
        fitting = _with_asked_outcomes(in_pass, tried, criteria)
        rows = [one for one in rows if one.pk in fitting]
    failed = failed_kernels(tried) if tried else set()
    return sorted((one for one in rows if one.pk not in failed), reverse=True)


def _lineages_without_pass(contracts: list[StoredContract], pass_name: Pass) -> set[str]:
    return {
        adapter.lineage
        for contract in contracts
        for adapter in contract.all_adapters
        if pass_name not in contract.passes_of(adapter)
    }


def _with_asked_outcomes(
    contracts: list[StoredContract], kernel_ids: list[int], criteria: Criteria
) -> set[int]:
    """Return the kernels whose edge cases pass the filters, on some device that passes its own."""
    reports = EdgeReportFile.objects.filter(implementation__in=kernel_ids)
    if criteria.card_ids is not None:
        reports = reports.filter(hardware__in=criteria.card_ids)
    return {
        kernel_id
        for device_id in {*reports.values_list("hardware", flat=True)}
        for contract in contracts
        for kernel_id, own in standing_outcomes(contract, device_id, kernel_ids).items()
        if criteria.admits_outcomes(stated_outcomes(own))
    }


@prepared
def _unranked(
    operation_ids: Collection[int], condition: Q, *, is_training: bool
) -> QuerySet[Implementation, Any]:
    places = Standing.objects.filter(run__implementation=OuterRef("pk"), rank__isnull=False)
    if is_training:
        forward = Cohort.objects.of_contracts().of_pass("forward")
        places = places.exclude(Exists(forward.filter(pk=OuterRef("cohort"))))
    kernels = Implementation.objects.filter(operation__in=operation_ids)
    later = Implementation.objects.filter(
        lineage=OuterRef("lineage"), sequence__gt=OuterRef("sequence")
    )
    failures = Run.objects.current().blamed().filter(implementation=OuterRef("pk"))
    found = kernels.filter(condition, ~Exists(places), ~Exists(later), ~Exists(failures))
    is_tried = Exists(EdgeReportFile.objects.filter(implementation=OuterRef("pk")))
    return found.values_list(
        "pk", "operation", "install_command", "declared_architectures", is_tried, "lineage"
    )


@prepared
def _described(ids: Collection[int]) -> QuerySet[Implementation]:
    kernels = Implementation.objects.filter(pk__in=ids).select_related("operation", "project")
    return kernels.defer("manifest", "operation__manifest", "project__manifest")


def _bracket(cases: list[TimedCase]) -> dict[str, TimedCase]:
    """Return the nearest case on either side, among those that differ in the same one axis."""
    alone = [case for case in cases if len(case.mismatches) == 1 and case.off_size]
    sides: dict[str, TimedCase] = {}
    for case in alone:
        assert case.off_size is not None
        size, value = case.off_size
        if case.mismatches[0].field == alone[0].mismatches[0].field:
            sides.setdefault("below" if value < size.low else "above", case)
    return sides
