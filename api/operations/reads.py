"""Holds the queries of an operation's dossier. `ids` are its key and those of its equivalents."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, Subquery, Sum, When
from django.db.models.lookups import In

from api.cohorts.dossier import TIER
from api.common import parts
from api.common.scope import ranked_cohorts
from api.implementations.listing import NEWEST_FIRST, is_latest, places_in
from catalog.db.prepared import prepared
from catalog.db.unindexed import unindexed_text
from catalog.indexes.operations import equivalents
from catalog.models import Implementation, Operation, OperationAlias, Workload
from evidence.models import Cohort, CohortQuerySet, Run, RunQuerySet, Standing
from evidence.ranking.records import record_holders
from evidence.ranking.rows import for_rows

MAX_FEATURED_COHORTS = 24
MAX_COHORT_OPTIONS = 50
MAX_IMPLEMENTATIONS = 20
MAX_UNRANKED = 100
MAX_OTHER_NAMES = 20
Ids = Collection[int]


def workloads(ids: Ids) -> QuerySet[Workload]:
    return Workload.objects.filter(operation__in=ids)


def _kernels(ids: Ids) -> QuerySet[Implementation]:
    return Implementation.objects.filter(operation__in=ids)


def _ranked(ids: Ids) -> CohortQuerySet:
    return Cohort.objects.ranked().filter(workload__in=workloads(ids))


def _ordered(own_id: int, ids: Ids) -> CohortQuerySet:
    is_borrowed = Case(When(workload__operation=own_id, then=0), default=1)
    return _ranked(ids).order_by(TIER, "-size", is_borrowed, "pk")


def _in_full(cohorts: CohortQuerySet) -> CohortQuerySet:
    return cohorts.select_related("hardware", "workload")


@prepared
def by_slug(slug: str) -> QuerySet[Operation]:
    return Operation.objects.filter(slug=slug)


@prepared
def others(own_id: int) -> QuerySet[Operation]:
    return equivalents(own_id).only("name", "slug")[:MAX_OTHER_NAMES]


@prepared
def aliases(own_id: int) -> QuerySet[OperationAlias, str]:
    names = OperationAlias.objects.filter(operation=own_id).order_by("name")
    return names.values_list("name", flat=True)[:MAX_OTHER_NAMES]


@prepared
def cohorts_by_workload(ids: Ids) -> QuerySet[Workload, tuple[int, int]]:
    """Return each workload's key, with the number of its cohorts that have a ranking."""
    ranked = Count("cohorts", filter=Q(cohorts__size__gt=0))
    return workloads(ids).order_by("pk").values_list("pk").annotate(ranked=ranked)


@prepared
def workloads_by_key(keys: Ids) -> QuerySet[Workload]:
    return Workload.objects.filter(pk__in=keys).order_by("pk")


@prepared
def workload_labels(keys: Ids) -> QuerySet[Workload, tuple[int, UUID, str]]:
    return Workload.objects.filter(pk__in=keys).values_list("pk", "public_id", "label")


@prepared
def first_cohort(own_id: int, ids: Ids) -> CohortQuerySet:
    return _in_full(Cohort.objects.filter(pk__in=_ordered(own_id, ids).values("pk")[:1]))


@prepared
def first_cohort_of(own_id: int, ids: Ids, workload_id: int) -> CohortQuerySet:
    return _in_full(_ordered(own_id, ids).filter(workload=workload_id))[:1]


@prepared
def first_single_case(own_id: int, ids: Ids, hardware_id: int) -> CohortQuerySet:
    cases = _ordered(own_id, ids).filter(workload__manifest__kind="WorkloadCase")
    return _in_full(cases.on_card(hardware_id).of_time())[:1]


@prepared
def cohort_by_key(ids: Ids, key: str) -> CohortQuerySet:
    return _in_full(_ranked(ids).filter(key=key))


@prepared
def cohort_options(own_id: int, ids: Ids, workload_id: int) -> CohortQuerySet:
    return _ordered(own_id, ids).filter(workload=workload_id).with_subject()[:MAX_COHORT_OPTIONS]


@prepared
def featured_cohort_ids(own_id: int, ids: Ids) -> QuerySet[Cohort, int]:
    """Return cohorts of times alone, so that no column mixes times with memory."""
    return _ordered(own_id, ids).of_time().values_list("pk", flat=True)[:MAX_FEATURED_COHORTS]


@prepared
def leaders(cohort_ids: Ids) -> RunQuerySet:
    return for_rows(record_holders(cohort_ids))


@prepared
def newest_kernel_ids(ids: Ids) -> QuerySet[Implementation, int]:
    latest = _kernels(ids).filter(is_latest()).order_by(*NEWEST_FIRST)
    return latest.values_list("pk", flat=True)[:MAX_IMPLEMENTATIONS]


@prepared
def best_places(ids: Ids, kernel_ids: Ids) -> RunQuerySet:
    return places_in(ranked_cohorts().filter(workload__in=workloads(ids)), kernel_ids)


@prepared
def unranked(own_id: int) -> QuerySet[Implementation]:
    places = Standing.objects.filter(run__implementation=OuterRef("pk"), rank__isnull=False)
    found = _kernels([own_id]).filter(is_latest(), ~Exists(places))
    return found.only("name", "slug").order_by("pk")[:MAX_UNRANKED]


@prepared
def kernels_by_publisher(ids: Ids) -> QuerySet[Implementation, tuple[int | None, int]]:
    return _kernels(ids).values_list("upstream").annotate(Count("pk"))


@prepared
def last_observed(ids: Ids) -> QuerySet[Run, tuple[int, datetime]]:
    return parts.last_observed(Run.objects.filter(cohort__workload__in=workloads(ids)))


@prepared
def gpu_runs_by_profile(ids: Ids) -> QuerySet[Cohort, tuple[str, int]]:
    return _ranked(ids).on_gpus().values_list("profile").annotate(Sum("size"))


@prepared
def our_gpu_runs_by_level(ids: Ids) -> QuerySet[Standing, tuple[str, int]]:
    ours = _ranked(ids).on_gpus().filter(profile=Cohort.Profile.OURS)
    places = Standing.objects.filter(cohort__in=ours, rank__isnull=False)
    return places.values_list("level").annotate(Count("pk"))


@prepared
def our_cohort_ids(own_id: int) -> QuerySet[Cohort, int]:
    ours = Cohort.objects.filter(workload__operation=own_id, profile=Cohort.Profile.OURS)
    return ours.values_list("pk", flat=True)


@prepared
def problems_fault(cohort_ids: Ids) -> RunQuerySet:
    """Return the latest run that tells of the problem's soundness, unless it passed."""
    faults = ["weak_workload", "invalid_reference"]
    tells = In(unindexed_text("status"), ["passed", *faults])
    telling = Run.objects.filter(tells, cohort__in=cohort_ids)
    latest = Run.objects.filter(pk=Subquery(telling.order_by("-observed_at").values("pk")[:1]))
    return latest.filter(status__in=faults).with_context()
