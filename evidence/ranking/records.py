"""Reads who holds each cohort's record and who held it before, as `policy` decided."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import BigIntegerField, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Abs

from catalog.db.prepared import prepared
from evidence.models import Cohort, Run, RunQuerySet, Standing


def record_holders(cohorts: QuerySet[Cohort] | Collection[int]) -> RunQuerySet:
    leaders = Standing.objects.filter(is_leader=True, cohort__in=cohorts)
    return Run.objects.filter(pk__in=leaders.values("run"))


@prepared
def holders_in_brief(cohort_ids: Collection[int]) -> RunQuerySet:
    return record_holders(cohort_ids).in_brief()


def record_histories(cohort_ids: Collection[int]) -> dict[int, list[int]]:
    """Return, by cohort, each run that was the fastest when it was observed, newest first."""
    histories: dict[int, list[int]] = defaultdict(list)
    for cohort_id, run_id in _records_fastest_first(set(cohort_ids)):
        histories[cohort_id].append(run_id)
    return histories


def record_breakers(cohorts: QuerySet[Cohort]) -> RunQuerySet:
    """Return the runs that took a record from another kernel. A first run or a tie took none."""
    slower = Standing.objects.filter(
        broke_record=True, cohort=OuterRef("cohort"), run__value__gt=OuterRef("run__value")
    )
    holder = Subquery(slower.order_by("run__value").values("run__implementation")[:1])
    holder_low = Subquery(slower.order_by("run__value").values("run__low")[:1])
    # The difference is null where there was no holder, and then no comparison is true.
    taken = (
        Standing.objects.filter(broke_record=True, cohort__in=cohorts.filter(size__gt=1))
        .alias(apart=Abs(holder - F("run__implementation"), output_field=BigIntegerField()))
        .filter(Q(cohort__profile=Cohort.Profile.UPSTREAM) | Q(run__high__lt=holder_low))
        .filter(apart__gt=0)
    )
    return Run.objects.filter(pk__in=taken.values("run"))


@prepared
def _records_fastest_first(cohort_ids: Collection[int]) -> QuerySet[Standing, tuple[int, int]]:
    records = Standing.objects.filter(broke_record=True, cohort__in=cohort_ids)
    return records.order_by("run__value").values_list("cohort", "run")
