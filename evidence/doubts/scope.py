"""Says which runs can be doubted, and which cohorts a change in the catalog outdates."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Model, QuerySet
from django.db.models.lookups import Exact

from catalog.contracts import possible_twins
from catalog.db.batches import batches
from catalog.db.unindexed import unindexed_text
from catalog.models import Blob, Implementation, Operation, SourceFile, Workload
from evidence.models import Cohort, Run, RunQuerySet
from evidence.units import NANOSECONDS_PER

# The rows besides runs that the rules read, each with the way to it from a cohort.
LOOKUPS: dict[type[Model], str] = {
    Operation: "workload__operation",
    Workload: "workload",
    Implementation: "runs__implementation",
    Blob: "runs__implementation__files__digest",
    SourceFile: "runs__implementation__files",
}


def reported_cohorts() -> QuerySet[Cohort]:
    return Cohort.objects.filter(profile=Cohort.Profile.UPSTREAM, unit__in=NANOSECONDS_PER)


def reported_runs() -> RunQuerySet:
    return Run.objects.current().filter(
        Exact(unindexed_text("status"), "passed"),
        value__isnull=False,
        cohort__profile=Cohort.Profile.UPSTREAM,
        cohort__unit__in=NANOSECONDS_PER,
    )


def cohorts_depending_on(model: type[Model], pks: Iterable[Any]) -> set[int]:
    if model not in LOOKUPS:
        return set()
    found = []
    for batch in batches(pks):
        found.append(Cohort.objects.filter(**{f"{LOOKUPS[model]}__in": batch}))
        if model is Operation:
            # A contract's adapters decide what is held against their libraries' reported runs.
            found.append(Cohort.objects.filter(runs__implementation__in=possible_twins(batch)))
    return {pk for cohorts in found for pk in cohorts.values_list("pk", flat=True)}


def mark_outdated(cohort_ids: Iterable[int]) -> None:
    """Mark doubts as outdated. Commit this with the change, so a crash cannot lose it."""
    for batch in batches(cohort_ids):
        reported_cohorts().filter(pk__in=batch).update(doubts_version="")
