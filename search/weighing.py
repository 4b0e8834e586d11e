"""Says what a recommended kernel beat, and what is known against it."""

from collections.abc import Collection
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from catalog.db.prepared import prepared
from catalog.hardware import card_of
from evidence.models import Cohort, Run
from evidence.ranking.records import holders_in_brief
from evidence.recommending import Recommendation, compare
from evidence.units import NANOSECONDS_PER, format_duration, format_peak_memory, plural
from search.cases import TimedCase
from search.resolving import CaseOffer, Survey

# Beyond the ratio of two cards' bandwidths, a gap this wide is the kernel's and not the card's.
TELLING_GAP = 4.0


class Weighed(NamedTuple):
    against_rivals: Recommendation[CaseOffer]
    warnings: list[str]


def weigh(offers: list[CaseOffer], survey: Survey, cases: list[TimedCase]) -> list[Weighed]:
    """Compare each offer with its rivals. `cases` are all of its operation and the equivalents."""
    rivals = {case: survey.rivals(case) for case in {offer.case for offer in offers}}
    twins = {case: [other for other in cases if _is_twin(case, other)] for case in rivals}
    twin_ids = {other.cohort.pk for others in twins.values() for other in others}
    leaders = {run.cohort_id: run for run in holders_in_brief(twin_ids)}
    failures = _failures({offer.kernel_id for offer in offers})
    weighed = []
    for offer in offers:
        compared = compare(offer, [r for r in rivals[offer.case] if r.kernel_id != offer.kernel_id])
        elsewhere = [(c, leaders[c.cohort.pk]) for c in twins[offer.case] if c.cohort.pk in leaders]
        own = offer.kernel_id, offer.case.cohort.mode, offer.case.is_training
        warnings = [
            *_passed_over(compared, survey),
            *_far_behind(offer, elsewhere),
            *_failed([status for *subject, status in failures if tuple(subject) == own]),
        ]
        weighed.append(Weighed(compared, warnings))
    return weighed


def _passed_over(compared: Recommendation[CaseOffer], survey: Survey) -> list[str]:
    if survey.query.on("memory") and compared.passed_over:
        own, faster = (
            one.run.peak_memory_bytes for one in (compared.best, compared.passed_over[0])
        )
        if own is not None and faster is not None and faster > own:
            return compared.warnings_or(f"It holds {format_peak_memory(faster)}.")
    return compared.warnings


@prepared
def _failures(kernel_ids: Collection[int]) -> QuerySet[Run, Any]:
    runs = Run.objects.filter(implementation__in=kernel_ids).current().blamed()
    is_training = Exists(Cohort.objects.filter(pk=OuterRef("cohort")).of_pass("training"))
    return runs.values_list("implementation", "cohort__mode", is_training, "status")


def _is_twin(case: TimedCase, other: TimedCase) -> bool:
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


def _far_behind(offer: CaseOffer, elsewhere: list[tuple[TimedCase, Run]]) -> list[str]:
    """Warn if another cohort did the same work so much faster that its card cannot explain it."""
    own_ns = offer.time * NANOSECONDS_PER[offer.case.cohort.unit]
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
    kinds = ", ".join(sorted({status.replace("_", " ") for status in statuses}))
    return [f"It failed {plural(len(statuses), 'other run')}: {kinds}."] if statuses else []
