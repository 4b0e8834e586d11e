"""Writes as JSON which kernel to use for one operation, and why faster ones are passed over."""

from api.cohorts.schema import Head
from api.common import parts
from api.common import schema as common
from api.http.errors import not_found
from api.search import schema
from api.search.recommendations import recommendation
from api.search.rows import kernel_rows, offer_rows
from catalog.contracts import contracts_among
from evidence.models import Cohort
from search.cases import TimedCase
from search.choosing import Choice
from search.criteria import Criteria
from search.query import Query, SearchFilter, SizeRange
from search.reading import PASSES
from search.resolving import CaseOffer, Survey
from search.shortlist import MAX_ROWS, failed_filters, shortlist, unmeasured
from search.weighing import weigh

UNRESOLVED: schema.Resolution = {
    "cohort": None,
    "cohortOptions": [],
    "bestEligible": None,
    "bestVerified": None,
    "bestDeployable": None,
    "groups": {"exact": [], "compatible": [], "supportedUnmeasured": [], "reported": []},
    "overflow": {"exact": 0, "compatible": 0, "supportedUnmeasured": 0, "reported": 0},
    "excluded": [],
    "nearest": None,
    "sources": [],
}


def resolution(
    survey: Survey, choice: Choice, criteria: Criteria, api_url: str, key: str | None
) -> schema.Resolution:
    operation_ids = [profile.pk for profile in choice.kin]
    if (chosen := shortlist(survey, operation_ids, key)) is None:
        raise not_found("cohort", key or "")
    exact, compatible, nearest, bracket, ranking, best_verified, best_deployable = chosen
    selected = exact[:1]
    shown = [*exact[:MAX_ROWS], *compatible[:MAX_ROWS], *nearest, *bracket.values()]
    heads = survey.fastest(list(dict.fromkeys(shown)))
    excluded = [offer for case in selected for offer in survey.excluded(case, MAX_ROWS)]
    offers = [*ranking, *heads, *best_verified, *best_deployable, *excluded]
    row_of = dict(zip(map(id, offers), offer_rows(offers, api_url), strict=True))
    head_of = {offer.case: row_of[id(offer)] for offer in heads}

    picks = [*ranking[:1], *best_verified, *best_deployable]
    weighed = weigh(picks, survey, survey.cases(operation_ids))
    weighed_of = dict(zip(map(id, picks), weighed, strict=True))
    contracts = contracts_among({offer.case.operation_id for offer in picks})

    def first(found: list[CaseOffer]) -> schema.RecommendedRun | None:
        if not found:
            return None
        offer = found[0]
        contract = contracts.get(offer.case.operation_id)
        return recommendation(offer, row_of[id(offer)], weighed_of[id(offer)], contract)

    listed, unlisted_count = unmeasured(operation_ids, criteria, choice.unmeasured_ids)
    eligible_count = sum(survey.tally(case).eligible for case in selected)
    return {
        "cohort": _cohort(selected[0]) if selected else None,
        "cohortOptions": [
            _option(case, survey, head_of[case]) for case in exact[:MAX_ROWS] if case in head_of
        ],
        "bestEligible": first(ranking),
        "bestVerified": first(best_verified),
        "bestDeployable": first(best_deployable),
        "groups": {
            "exact": [row_of[id(offer)] for offer in ranking],
            "compatible": [
                _beside(head_of[case], case, selected) for case in compatible[:MAX_ROWS]
            ],
            "supportedUnmeasured": kernel_rows(listed, api_url),
            "reported": [],
        },
        "overflow": {
            "exact": eligible_count - len(ranking),
            "compatible": max(0, len(compatible) - MAX_ROWS),
            "supportedUnmeasured": unlisted_count,
            "reported": 0,
        },
        "excluded": [_excluded(offer, row_of[id(offer)], criteria) for offer in excluded],
        "nearest": _nearest(nearest, bracket, head_of, survey, criteria.query) if nearest else None,
        "sources": [
            parts.source_reference(upstream, run)
            for upstream, run in {offer.run.upstream: offer.run for offer in offers}.items()
        ],
    }


def _cohort(case: TimedCase) -> schema.ResolvedCohort:
    cohort = case.cohort
    facts = {
        "GPU": cohort.hardware.model,
        "Workload": case.label,
        "Protocol": cohort.protocol_summary,
    }
    stated_pass = case.spec.get("pass") or ("forward" if cohort.mode else None)
    is_ours = cohort.profile == Cohort.Profile.OURS
    return {
        "comparisonKey": cohort.key,
        "key": case.key,
        "mode": cohort.mode or None,
        "pass": "training" if stated_pass == "full" else stated_pass,
        "profile": parts.profile(cohort),
        "description": "Timed by our runner. Overlapping intervals tie."
        if is_ours
        else "Timed by its publisher's harness, and ranked as published.",
        "facts": parts.pairs(facts),
    }


def _option(case: TimedCase, survey: Survey, head: schema.OfferedRun) -> schema.CohortOption:
    return {
        "key": case.key,
        "label": case.cohort.hardware.model,
        "workloadSummary": case.label,
        "protocolSummary": case.cohort.protocol_summary,
        "runs": survey.tally(case).eligible,
        "head": _head(head),
    }


def _beside(
    row: schema.OfferedRun, case: TimedCase, selected: list[TimedCase]
) -> schema.OfferedRun:
    """Say how a case differs from the selected one, where both fit the query."""
    if case.mismatches:
        return row
    ours, theirs = _cohort(selected[0])["facts"], _cohort(case)["facts"]
    differences = [
        common.Mismatch(field=a["key"].lower(), requested=a["value"], observed=b["value"])
        for a, b in zip(ours, theirs, strict=True)
        if a != b
    ]
    other = common.Mismatch(field="cohort", requested=selected[0].key, observed=case.key)
    return {**row, "match": "compatible", "mismatches": differences or [other]}


def _head(row: schema.OfferedRun) -> Head:
    assert row["primary"] is not None
    return {
        "runId": row["runId"],
        "implementation": row["implementation"],
        "primary": row["primary"],
    }


def _excluded(offer: CaseOffer, row: schema.OfferedRun, criteria: Criteria) -> schema.ExcludedOffer:
    failed = failed_filters(offer, criteria, is_served=row["sourceAvailable"])
    reasons = [
        common.Reason(code=f"FILTERED_BY_{key.upper()}", reason=failed[key]) for key in failed
    ]
    return {**row, "reasons": [*row["doubts"], *reasons]}


def _nearest(
    cases: list[TimedCase],
    bracket: dict[str, TimedCase],
    head_of: dict[TimedCase, schema.OfferedRun],
    survey: Survey,
    query: Query,
) -> schema.Nearest:
    axis, requested = None, None
    sides: dict[str, schema.Neighbour] = {}
    for side, case in bracket.items():
        assert case.off_size is not None
        size, value = case.off_size
        axis, requested = case.mismatches[0].field.removeprefix("axes."), size.low
        sides[side] = {
            "workloadId": str(case.cohort.workload.public_id),
            "label": case.label,
            "value": value,
            "runs": survey.tally(case).eligible,
            "head": _head(head_of[case]),
            "cohortKey": case.cohort.key,
            "query": _at_size(query, head_of[case]["operation"]["slug"], size, value),
        }
    return {
        "axis": axis,
        "requested": requested,
        "below": sides.get("below"),
        "above": sides.get("above"),
        "cases": [head_of[case] for case in cases],
    }


def _at_size(query: Query, slug: str, asked: SizeRange, value: int) -> str:
    """Write the search that asks the same of one operation at another size."""
    sizes = [SizeRange(asked.axis, value, value) if size == asked else size for size in query.sizes]
    filters = [SearchFilter("op", slug), *(one for one in query.filters if one.key != "op")]
    passes = next((list(words) for words, name in PASSES.items() if name == query.timed_pass), [])
    return str(Query(words=passes, sizes=sizes, filters=filters))
