"""Recomputes everything that is derived from the catalog. Every writer ends by calling it."""

from collections.abc import Callable, Collection

from django.apps import apps
from django.db.models import Exists, OuterRef

from catalog.db.batches import batches
from catalog.db.statistics import update_statistics
from catalog.indexes.operations import index_operations
from catalog.indexes.source import index_new_files
from catalog.models import Implementation, Operation, Workload
from catalog.skills.profiles import profile_skills
from catalog.wrappers import give_wrappers_install_lines
from evidence.doubts.scope import mark_outdated
from evidence.doubts.upkeep import update_doubts_and_ranks
from evidence.models import CaseTime, Cohort, ResultFile, Run
from evidence.ranking.failures import with_cohorts_of_failed_kernels
from evidence.ranking.policy import RANKING_VERSION
from runner.result import case_positions

FILES_PER_FETCH = 8
# A write of this many may leave the tables far larger than the database believes.
MANY_COHORTS = 200


def refresh(
    on_step: Callable[[str], None] = lambda step: None,
    *,
    cohort_ids: Collection[int] = (),
    operation_ids: Collection[int] = (),
    may_scan: bool = True,
) -> None:
    """Bring case times, search indexes, skill audits, doubts, ranks and records up to date.

    Name the cohorts that gained or lost a run, and the operations that changed. Whatever is
    missing, marked as outdated or computed by an older version is found without being named.
    Without `may_scan`, all scanning of source is left to a job.
    """
    outdated = Cohort.objects.exclude(ranking_version=RANKING_VERSION).values_list("pk", flat=True)
    if len(cohort_ids) + outdated[:MANY_COHORTS].count() >= MANY_COHORTS:
        update_statistics(
            Operation, Workload, Implementation, *apps.get_app_config("evidence").get_models()
        )
    _store_case_times()
    give_wrappers_install_lines()
    index_operations(operation_ids)
    index_new_files(on_step)
    profile_skills(on_step)
    cohort_ids = with_cohorts_of_failed_kernels(cohort_ids)
    mark_outdated(cohort_ids)
    update_doubts_and_ranks(on_step, {*cohort_ids, *outdated}, may_scan=may_scan)


def _store_case_times() -> None:
    """Copy each case's time out of the passed result files that have no such rows yet."""
    # In two steps, so that the one which meets every file reads only indexes.
    timeless = ResultFile.objects.filter(~Exists(CaseTime.objects.filter(run=OuterRef("run"))))
    has_passed = Exists(Run.objects.filter(pk=OuterRef("run"), status="passed"))
    for batch in batches(list(timeless.values_list("pk", flat=True))):
        files = ResultFile.objects.filter(has_passed, pk__in=batch).iterator(FILES_PER_FETCH)
        rows = [
            CaseTime(
                run_id=file.run_id,
                position=position,
                median_ns=case["medianNs"],
                low_ns=case["lowNs"],
                high_ns=case["highNs"],
            )
            for file in files
            for position, case in zip(
                case_positions(file.document), file.document["cases"], strict=True
            )
        ]
        CaseTime.objects.bulk_create(rows, ignore_conflicts=True)
