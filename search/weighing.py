"""Says what a recommended kernel beat, and what is known against it."""

from collections.abc import Collection
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from django.db.models import QuerySet

from catalog.db.prepared import prepared
from catalog.db.remembered import remembered
from catalog.hardware import card_of
from evidence.models import Run
from evidence.ranking.records import holders_in_brief
from evidence.units import NANOSECONDS_PER, format_duration, plural
from runner.result import blames_kernel
from search.cases import Case
from search.resolving import Offer, Survey, case_ranking

# Beyond the ratio of two cards' bandwidths, a gap this wide is the kernel's and not the card's.
TELLING_GAP = 4.0


class Rival(NamedTuple):
    run_id: int
    kernel_id: int
    rank: int
    value: float


class Weighed(NamedTuple):
    """The other kernels of its case, by how they fared against it."""

    beaten_count: int
    tied_count: int
    faster_count: int
    # The best of those that it beat, with that run's time.
    runner_up: tuple[Run, float] | None
    warnings: list[str]


def weigh(offers: list[Offer], survey: Survey, cases: list[Case]) -> list[Weighed]:
    """`cases` are all those of the offers' operation and its equivalents."""
    rivals = {case: _rivals(case, survey) for case in {offer.case for offer in offers}}
    twins = {case: [other for other in cases if _is_twin(case, other)] for case in rivals}
    twin_ids = {other.cohort.pk for others in twins.values() for other in others}
    leaders = {run.cohort_id: run for run in _leaders(twin_ids)}
    failures = _failures({offer.run.implementation_id for offer in offers})
    weighed = []
    for offer in offers:
        kernel_id, cohort = offer.run.implementation_id, offer.case.cohort
        best: dict[int, Rival] = {}
        for rival in rivals[offer.case]:
            if rival.kernel_id != kernel_id and rival.kernel_id not in survey.retired_ids:
                best.setdefault(rival.kernel_id, rival)
        beaten = [rival for rival in best.values() if rival.rank > offer.rank]
        faster = [rival for rival in best.values() if rival.rank < offer.rank]
        runs = survey.described({rival.run_id for rival in (*beaten[:1], *faster[:1])})
        elsewhere = [(c, leaders[c.cohort.pk]) for c in twins[offer.case] if c.cohort.pk in leaders]
        warnings = [
            *(_passed_over(offer, runs[rival.run_id], rival.value) for rival in faster[:1]),
            *_far_behind(offer, elsewhere),
            *_failed([s for pk, mode, s in failures if (pk, mode) == (kernel_id, cohort.mode)]),
        ]
        runner_up = (runs[beaten[0].run_id], beaten[0].value) if beaten else None
        tied_count = len(best) - len(beaten) - len(faster)
        weighed.append(Weighed(len(beaten), tied_count, len(faster), runner_up, warnings))
    return weighed


def _rivals(case: Case, survey: Survey) -> list[Rival]:
    """Return the case's runs that are not in doubt, the fastest first."""
    if case.position is None:
        return [rival for _, rival in _believed([case.cohort.pk])]
    ranking = case_ranking(case)
    runs = survey.described({time.run_id for time, _ in ranking})
    return [
        Rival(time.run_id, runs[time.run_id].implementation_id, place.rank or 0, time.median_ns)
        for time, place in ranking
    ]


@remembered(itemgetter(0))
def _believed(cohort_ids: Collection[int]) -> list[tuple[int, Rival]]:
    return [(cohort_id, Rival(*rest)) for cohort_id, *rest in _believed_runs(cohort_ids)]


@prepared
def _believed_runs(cohort_ids: Collection[int]) -> QuerySet[Run, Any]:
    runs = Run.objects.filter(cohort__in=cohort_ids).believed().order_by("value", "pk")
    return runs.values_list("cohort", "pk", "implementation", "standing__rank", "value")


@remembered(attrgetter("cohort_id"), max_rows=1024)
def _leaders(cohort_ids: Collection[int]) -> list[Run]:
    return holders_in_brief(cohort_ids)


@prepared
def _failures(kernel_ids: Collection[int]) -> QuerySet[Run, tuple[int, str, str]]:
    runs = Run.objects.filter(implementation__in=kernel_ids).current().exclude(status="passed")
    return runs.values_list("implementation", "cohort__mode", "status")


def _is_twin(case: Case, other: Case) -> bool:
    """Say whether another cohort timed the same work, on another card or by another protocol."""
    ours, theirs = case.cohort.workload, other.cohort.workload
    return (
        other.cohort.pk != case.cohort.pk
        and other.position is None
        and (other.cohort.mode or "device") == (case.cohort.mode or "device")
        and other.sizes == case.sizes
        and (theirs.dtypes, other.dtypes) == (ours.dtypes, case.dtypes)
        and all(other.spec.get(key) == case.spec.get(key) for key in ("pass", "config"))
    )


def _passed_over(offer: Offer, faster: Run, value: float) -> str:
    gain = f"{offer.value / value:,.2f} times as fast" if value else "faster"
    return f"{faster.implementation.name} is {gain} on this case, but does not qualify."


def _far_behind(offer: Offer, elsewhere: list[tuple[Case, Run]]) -> list[str]:
    """Times of two cohorts are never ranked together, but a gap of this size is still news."""
    own_ns = offer.value * NANOSECONDS_PER[offer.case.cohort.unit]
    own_card = card_of(offer.case.cohort.hardware.model)
    found = []
    for case, run in elsewhere:
        card = card_of(case.cohort.hardware.model)
        their_ns = (run.value or 0) * NANOSECONDS_PER[case.cohort.unit]
        if not (card and own_card and their_ns) or run.implementation == offer.run.implementation:
            continue
        allowance = max(1, card.peak_bytes_per_s / own_card.peak_bytes_per_s)
        if (gap := own_ns / their_ns) >= TELLING_GAP * allowance:
            found.append(
                (
                    gap,
                    f"It takes {gap:,.0f} times as long as {run.implementation.name} took for the "
                    f"same sizes on the {case.cohort.hardware.model} ({format_duration(their_ns)})."
                    " That is another cohort, but the cards do not explain such a gap.",
                )
            )
    return [max(found)[1]] if found else []


def _failed(statuses: list[str]) -> list[str]:
    if not (blamed := [status.replace("_", " ") for status in statuses if blames_kernel(status)]):
        return []
    return [f"It failed {plural(len(blamed), 'other run')}: {', '.join(sorted(set(blamed)))}."]
