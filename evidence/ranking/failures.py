"""Finds the failures that bear on a kernel's passed runs.

A failure has no precision, and may come from a later protocol, so it is seldom in their cohort.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.db.models import F, Q

from catalog.contracts import KEY_PREFIX
from evidence.models import Cohort, Run, RunQuerySet
from evidence.ranking.policy import WRONG_ANSWERS, Failure
from runner.result import BLAMELESS_STATUSES

# An uploaded file may claim anything. A contract's results cannot be uploaded.
NOT_UPLOADED = Q(job__isnull=False) | Q(
    cohort__workload__operation__problem_key__startswith=KEY_PREFIX
)


def failures_by_run(cohort_ids: list[int]) -> dict[int, list[Failure]]:
    """Return, for the passed runs of these cohorts, their kernels' failures at the same task."""
    workloads = Cohort.objects.filter(pk__in=cohort_ids).values("workload")
    blamed = Run.objects.current().filter(NOT_UPLOADED, cohort__workload__in=workloads)
    blamed = blamed.exclude(status__in=["passed", *BLAMELESS_STATUSES])
    failed = defaultdict(list)
    for task, row in _with_tasks(blamed):
        failed[task].append(row)
    if not failed:
        return {}
    passed = Run.objects.filter(
        cohort__in=cohort_ids, status="passed", implementation__in=blamed.values("implementation")
    )
    return {
        row["pk"]: [
            _failure(failure, row)
            for failure in failed[task]
            if failure["status"] in WRONG_ANSWERS or failure["mode"] == row["mode"]
        ]
        for task, row in _with_tasks(passed)
    }


def cohorts_affected_by(run: Run) -> set[int]:
    """Return the cohorts whose ranks may change when this run is stored or withdrawn."""
    alike = Run.objects.filter(
        implementation=run.implementation_id,
        cohort__workload=run.cohort.workload_id,
        cohort__hardware=run.cohort.hardware_id,
    )
    return set(alike.values_list("cohort", flat=True))


def _with_tasks(runs: RunQuerySet) -> Iterator[tuple[tuple[object, ...], Any]]:
    """Pair each run with its task: its kernel, workload, GPU model and problem."""
    rows = runs.filter(result_file__isnull=False).values(
        *("pk", "status", "observed_at", "job"),
        *("implementation", "cohort__workload", "cohort__hardware"),
        problem=F("result_file__document__problem"),
        protocol=F("result_file__document__protocol"),
        software=F("result_file__document__software"),
    )
    for row in rows:
        task = row["implementation"], row["cohort__workload"], row["cohort__hardware"]
        mode = row["protocol"].get("mode", "device")
        yield (*task, row["problem"]["digest"]), {**row, "mode": mode}


def _failure(failed: Any, passed: Any) -> Failure:
    version = failed["protocol"]["version"]
    libraries = failed["software"].get("packages")
    return Failure(
        status=failed["status"],
        observed_at=failed["observed_at"],
        protocol_version=version,
        # An uploaded file may claim any version.
        is_by_older_judge=passed["job"] is not None and version < passed["protocol"]["version"],
        is_of_other_release=bool(libraries) and libraries != passed["software"].get("packages"),
    )
