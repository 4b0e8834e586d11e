"""Counts and orders the runs that pass a query's `on_all_runs`, here called `condition`."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from django.db.models import Case, F, Q, QuerySet, When, Window
from django.db.models.functions import Floor, RowNumber

from catalog import licenses
from catalog.db.batches import batches
from catalog.db.prepared import LIST_LENGTHS, prepared
from catalog.models import Implementation
from catalog.source import is_obtainable, is_served
from evidence.models import Run, RunQuerySet, peak_bytes
from evidence.ranking.policy import LEVELS
from evidence.ranking.rows import for_rows
from evidence.units import MIB
from search.criteria import eligible_runs, of_kernel

VERIFIED_LEVELS = LEVELS[LEVELS.index("verified") :]
# Deployable is under a permissive licence, and with source to vendor or a line to install it by.
Kind = Literal["eligible", "verified", "deployable", "excluded"]
Ids = Collection[int]
RIVAL_COLUMNS = (
    *("pk", "implementation", "implementation__is_baseline"),
    *("standing__rank", "value", "standing__edge_verdict"),
)


@dataclass
class Tally:
    """A cohort's eligible runs, and those among them of each kind."""

    eligible: int = 0
    verified: int = 0
    deployable: int = 0
    served: int = 0
    # Those of its deployable runs.
    licenses: set[str] = field(default_factory=set)


def tallies(cohort_ids: Ids, condition: Q) -> dict[int, Tally]:
    found: dict[int, Tally] = defaultdict(Tally)
    eligible = [
        row for ids in batches(cohort_ids, LIST_LENGTHS[-1]) for row in _rows(ids, condition)
    ]
    # A contract's few kernels have a run in each of its cohorts, so each is looked up once.
    kernels = {
        pk: (license_, has_source, can_be_had and licenses.is_permissive(license_))
        for ids in batches({row[1] for row in eligible}, LIST_LENGTHS[-1])
        for pk, license_, has_source, can_be_had in _kernels(ids)
    }
    for cohort_id, kernel_id, level in eligible:
        tally = found[cohort_id]
        license_, has_source, is_deployable = kernels[kernel_id]
        tally.eligible += 1
        tally.verified += level in VERIFIED_LEVELS
        tally.served += has_source
        if is_deployable:
            tally.deployable += 1
            tally.licenses.add(license_)
    return found


@prepared
def _rows(cohort_ids: Ids, condition: Q) -> QuerySet[Run, tuple[int, int, str]]:
    eligible = runs_of(cohort_ids, condition, [], "eligible")
    return eligible.values_list("cohort", "implementation", "standing__level")


@prepared
def _kernels(ids: Ids) -> QuerySet[Implementation, tuple[int, str, int, int]]:
    facts = (Case(When(fact, then=1), default=0) for fact in (is_served(), is_obtainable()))
    return Implementation.objects.filter(pk__in=ids).values_list("pk", "license_concluded", *facts)


def runs_of(cohort_ids: Ids, condition: Q, permissive: Collection[str], kind: Kind) -> RunQuerySet:
    eligible = eligible_runs(condition).filter(cohort__in=cohort_ids)
    if kind == "excluded":
        ranked = Run.objects.ranked().filter(cohort__in=cohort_ids)
        return ranked.exclude(pk__in=eligible.values("pk"))
    if kind == "deployable":
        return eligible.filter(of_kernel(Q(license_concluded__in=permissive) & is_obtainable()))
    return eligible.filter(standing__level__in=VERIFIED_LEVELS) if kind == "verified" else eligible


@prepared
def fastest(
    cohort_ids: Ids,
    condition: Q,
    permissive: Collection[str],
    count: int,
    *,
    kind: Kind,
    is_by_memory: bool = False,
) -> QuerySet[Run, Any]:
    """Return the cohort and the `RIVAL_COLUMNS` of the first `count` runs in each cohort."""
    keys: list[Any] = ["value", "observed_at", "pk"]
    if is_by_memory:
        # Whole mebibytes, as `recommend_leanest` compares them.
        keys.insert(0, Floor(peak_bytes() / MIB).asc(nulls_last=True))
    if kind == "deployable":
        # No number of faster kernels may crowd out a proven one.
        keys.insert(0, Case(When(standing__edge_verdict__isProven=True, then=0), default=1))
    order = Window(RowNumber(), partition_by=F("cohort"), order_by=keys)
    placed = runs_of(cohort_ids, condition, permissive, kind).annotate(place=order)
    return placed.filter(place__lte=count).values_list("cohort", *RIVAL_COLUMNS).order_by("place")


@prepared
def every(
    cohort_id: int, condition: Q, permissive: Collection[str], *, kind: Kind
) -> QuerySet[Run, Any]:
    return runs_of([cohort_id], condition, permissive, kind).values_list(*RIVAL_COLUMNS)


@prepared
def ranked(cohort_id: int) -> QuerySet[Run, Any]:
    return Run.objects.filter(cohort=cohort_id).ranked().values_list(*RIVAL_COLUMNS)


@prepared
def believed(cohort_ids: Ids) -> QuerySet[Run, Any]:
    """Return the cohort and the `RIVAL_COLUMNS` of each run in no doubt, the fastest first."""
    found = Run.objects.filter(cohort__in=cohort_ids).believed().order_by("value", "pk")
    return found.values_list("cohort", *RIVAL_COLUMNS)


@prepared
def described(run_ids: Ids) -> RunQuerySet:
    return for_rows(Run.objects.filter(pk__in=run_ids))
