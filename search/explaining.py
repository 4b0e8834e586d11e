"""Explains a search: how it was read, why nothing answers it, and what else to try."""

from dataclasses import replace
from itertools import islice
from typing import Literal

from django.db.models import Q, QuerySet

from catalog.contracts import is_contract
from catalog.db.prepared import prepared
from catalog.indexes.source import Hit, find_in_source
from catalog.models import Implementation, OperationProfile
from evidence.models import Cohort, Run
from evidence.ranking.head_to_head import grids_of
from search.criteria import Criteria, eligible_runs
from search.matching import OperationMatch, match_operations
from search.reading import ReadQuery

MAX_SOURCE_HITS = 20
# With a smaller lead over the next operation, the choice between them is the user's.
CLEAR_LEAD_POINTS = 2.0


def source_hits(reading: ReadQuery, criteria: Criteria) -> list[Hit]:
    query = reading.query
    kernels = Implementation.objects.filter(criteria.of_kernels_that_ran_there())
    if reading.terms or reading.operations or query.filters or query.sizes:
        kernels = kernels.filter(operation__in=[m.pk for m in match_operations(reading)])
    return list(islice(find_in_source(query.code or "", kernels), MAX_SOURCE_HITS + 1))


def mode_of(
    matches: list[OperationMatch], kin: list[OperationProfile], *, is_named: bool
) -> Literal["exact", "chooser", "none"]:
    """Say whether one operation answers, several could, or none does."""
    matches = [match for match in matches if match.fits]
    if not kin:
        return "chooser" if matches else "none"
    if is_contract(kin[0].operation):
        return "exact"
    if matches[0].profile.kin != kin[0].kin:
        return "chooser"
    rival = next((match for match in matches if match.profile.kin != kin[0].kin), None)
    is_clear = rival is None or (
        not is_named and matches[0].points - rival.points >= CLEAR_LEAD_POINTS
    )
    return "exact" if is_clear else "chooser"


def interpretation(reading: ReadQuery, kin: list[OperationProfile]) -> str:
    query = reading.query
    facts = [
        *(f"Operation {profile.operation.name}" for profile in kin[:1]),
        *([] if kin else dict.fromkeys([*reading.terms, *reading.required_terms])),
        *reading.other_metrics,
        *(
            ["forward and backward"]
            if kin and is_contract(kin[0].operation) and query.contract_pass == "training"
            else []
        ),
        *(f"for {model}" for model in reading.models if not reading.is_only_models),
        *(f"not {word}" for word in query.excluded_words),
        *([f"source contains {query.code}"] if query.code else []),
        *(str(size) if size.axis else f"a size of {size}" for size in query.sizes),
        *(f"{f.key} {'not ' * f.is_negated}{f.value}" for f in query.filters),
    ]
    if reading.unknown_words and not (reading.terms or kin):
        return "Nothing known"
    return " · ".join(facts) or "Every operation"


def differences(match: OperationMatch) -> str:
    """Write how a neighbour differs from what was asked, as in "lacks `backward`"."""
    parts = {"lacks": match.lacks, "adds": match.adds}
    return " and ".join(f"{verb} {_quoted(terms)}" for verb, terms in parts.items() if terms)


def _quoted(terms: list[str]) -> str:
    return ", ".join(f"`{term}`" for term in terms)


def _nearest(neighbours: list[OperationMatch]) -> OperationMatch:
    """Return the first, or a contract that is as near, since that has checked kernels."""
    first = neighbours[0]
    as_near = (
        one
        for one in neighbours
        if len(one.lacks) <= len(first.lacks) and len(one.adds) <= len(first.adds)
    )
    return next((one for one in as_near if is_contract(one.operation)), first)


def _why_none_fits(reading: ReadQuery, nearest: OperationMatch) -> str:
    if reading.other_metrics:
        return (
            f"Search compares times, so it names no kernel for {_quoted(reading.other_metrics)}. "
            "For memory, ask for `least memory` or `under 2 GB`. An operation's page has any other "
            "figures that were published for it."
        )
    return (
        "No kernel here is known to do all that you ask. The nearest operation, "
        f"{nearest.operation.name}, {differences(nearest)}."
    )


def hints_for(
    reading: ReadQuery, matches: list[OperationMatch], kin: list[OperationProfile]
) -> list[str]:
    query = reading.query
    hints = [f"Read `{word}` as `{meant}`." for word, meant in reading.corrections.items()]
    if reading.left_out:
        hints.append(f"Left out {_quoted(reading.left_out)}, as not changing the operation.")
    fitting = [match for match in matches if match.fits]
    if matches and not fitting:
        hints.append(_why_none_fits(reading, _nearest(matches)))
    elif reading.unknown_words and not (kin and reading.terms):
        hints.append(f"Nothing here is called {_quoted(reading.unknown_words)}.")
    is_forward_contract = kin and is_contract(kin[0].operation) and not query.timed_pass
    if kin and not query.timed_pass and (on_training := _hints_on_training(kin[0], fitting)):
        hints += on_training
    elif is_forward_contract and query.on("memory") and "backward" in kin[0].weights:
        hints.append("This is the forward pass alone. Add `training` for forward and backward.")
    if kin and not reading.operations:
        first, chosen = fitting[0].profile, kin[0]
        if chosen.kin != first.kin and not is_contract(chosen.operation):
            hints.append(
                f"The first match, `{first.operation.slug}`, has no usable answer, so this one is "
                f"for `{chosen.operation.slug}`. Check that it computes what you need."
            )
    if matches or (reading.unknown_words and not reading.terms):
        return hints
    if query.code:
        return [*hints, f"No served source that fits the search contains `{query.code}`."]
    for key in dict.fromkeys(one.key for one in query.filters if one.is_strict):
        others = [one for one in query.filters if one.key != key]
        if found := match_operations(replace(reading, query=replace(query, filters=others))):
            dropped = " ".join(map(str, query.on(key)))
            hints.append(f"Without `{dropped}`, operations that match: {len(found):,}.")
    if query.sizes and match_operations(replace(reading, query=replace(query, sizes=[]))):
        hints.append("Only operations of other sizes match. Search without the size to see them.")
    return hints


def _hints_on_training(chosen: OperationProfile, fitting: list[OperationMatch]) -> list[str]:
    """Name a contract that gives no answer because all of its times are for training."""
    profiles = (chosen, *(match.profile for match in fitting))
    contract = next((one for one in profiles if is_contract(one.operation)), None)
    if not contract or grids_of([contract.pk]) or not grids_of([contract.pk], pass_name="training"):
        return []
    return [
        f"{contract.operation.name} has checked times for training. Add `training` to see them."
    ]


def hints_on_graph_rivals(cohort_key: str, criteria: Criteria) -> list[str]:
    """Name the kernels that a ranking lacks, although they hold a rank on its case in a graph."""
    if not (names := [*dict.fromkeys(_ranked_only_in_a_graph(cohort_key, criteria.on_all_runs))]):
        return []
    return [
        f"Ranked on this case only in `graph` mode, and perhaps faster: {'; '.join(names)}. "
        "Add `graph` to the search to compare."
    ]


@prepared
def _ranked_only_in_a_graph(cohort_key: str, condition: Q) -> QuerySet[Run, str]:
    cohort = Cohort.objects.filter(key=cohort_key)
    in_a_graph = eligible_runs(condition).filter(
        cohort__workload__in=cohort.values("workload"),
        cohort__hardware__in=cohort.values("hardware"),
        cohort__mode="graph",
    )
    tried = Run.objects.filter(cohort__key=cohort_key).values("implementation")
    others = in_a_graph.exclude(implementation__in=tried).order_by("value")
    return others.values_list("implementation__name", flat=True)
