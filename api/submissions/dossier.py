"""Follows a submitted kernel from the queue to its verdicts."""

from collections import defaultdict
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.urls import reverse

from api.common import parts
from api.contracts.links import grid_path
from api.submissions import schema
from api.submissions.workers import job_row
from catalog.contracts import KEY_PREFIX, is_contract
from catalog.models import Implementation
from catalog.source import Source
from evidence.measuring import bench_jobs
from evidence.measuring.measure_jobs import jobs_of
from evidence.models import Run, Withdrawal
from evidence.units import plural
from jobs.fleet import capable_slots
from jobs.models import Job
from runner.result import blames_kernel

MAX_JOBS = 20


def submission_dossier(source: Source) -> schema.SubmissionDossier:
    kernel = source.implementation
    jobs = list(jobs_of(kernel).reverse()[:MAX_JOBS])[::-1]
    found = _own_runs(kernel, jobs)
    current = {pk: [run for run in runs if not run.is_retracted] for pk, runs in found.items()}
    chosen = [bench_jobs.standing_for(current[pk] or found[pk]) for pk in found]
    verdicts = Run.objects.filter(pk__in=[run.pk for run in chosen if run]).with_context()
    runs = {run.job_id: run for run in verdicts}
    previous = kernel.previous()
    return {
        "id": str(kernel.public_id),
        "url": reverse("api:submission", args=[kernel.slug]),
        "implementation": parts.named(kernel),
        "operation": parts.named(kernel.operation),
        "previous": parts.named(previous) if previous else None,
        "license": parts.license_facts(kernel),
        "sourceAvailable": source.why_not_served is None,
        "unavailableReason": source.why_not_served,
        "state": _state(jobs),
        "jobs": [
            {
                **job_row(job),
                "run": _verdict(run, source) if run else None,
                "cases": _tally(run, current[job.pk], len(found[job.pk]))
                if run and job.kind == bench_jobs.JOB_KIND
                else None,
            }
            for job in jobs
            for run in [runs.get(job.pk)]
        ],
    }


def _own_runs(kernel: Implementation, jobs: list[Job]) -> dict[UUID | None, list[Any]]:
    """Return each job's runs in brief, without rivals'. A library's kernel has its adapters'."""
    runs = Run.objects.filter(job__in=jobs).select_related("standing", "cohort")
    if is_contract(kernel.operation):
        runs = runs.filter(implementation=kernel)
    brief = runs.only("job", "status", "standing__rank", "standing__edge_verdict", "cohort__size")
    found = defaultdict(list)
    for run in brief.annotate(is_retracted=Q(withdrawal__isnull=False)):
        found[run.job_id].append(run)
    return found


def _tally(shown: Run, current: list[Run], count: int) -> schema.CaseTally:
    passed = sum(run.shown_status == "passed" for run in current)
    ranks = [run.standing.rank for run in current if run.standing.rank and run.cohort.size > 1]
    retracted, wins = count - len(current), ranks.count(1)
    sentences = [
        f"Of its {plural(count, 'result')}, one for each shape and mode, {passed:,} passed"
        + (
            f" and {retracted:,} {'was' if retracted == 1 else 'were'} retracted."
            if retracted
            else "."
        )
    ]
    if ranks:
        place = "" if wins else f" Its best place is #{min(ranks)}."
        sentences.append(f"It wins or ties {wins:,} of the {len(ranks):,} with a rival.{place}")
    elif passed:
        sentences.append("None has a rank beside a rival.")
    return {
        "results": count,
        "passed": passed,
        "retracted": retracted,
        "contested": len(ranks),
        "wins": wins,
        "bestRank": min(ranks, default=None),
        "summary": " ".join(sentences),
        "gridPath": grid_path(
            shown.cohort.workload.operation.problem_key.removeprefix(KEY_PREFIX),
            hardware=shown.cohort.hardware.model,
            mode=shown.cohort.mode,
            kernel=shown.implementation.slug,
            **{"pass": shown.cohort.workload.manifest["spec"].get("pass")},
        ),
    }


def _state(jobs: list[Job]) -> schema.SubmissionState:
    unfinished = [job for job in jobs if not job.is_finished]
    if any(job.state == Job.State.RUNNING for job in unfinished):
        return "running"
    if any(capable_slots(job.queue, job.needs) for job in unfinished):
        return "queued"
    return "waiting" if unfinished else "done"


def _verdict(run: Run, source: Source) -> schema.JobVerdict:
    verdict: schema.JobVerdict = {
        "runId": str(run.public_id),
        "status": run.shown_status,
        "reason": parts.shown_reason(run, source),
        "blamesKernel": blames_kernel(run.shown_status),
        "inconclusive": run.is_inconclusive,
        "primary": parts.primary(run),
        "evidence": parts.level(run),
        "rank": run.standing.rank,
        "doubts": parts.objections(run),
        "retracted": parts.withdrawal(Withdrawal.objects.filter(run=run).first()),
        **parts.cohort_facts(run.cohort),
    }
    if retraction := verdict["retracted"]:
        return {
            **verdict,
            "status": "retracted",
            "reason": retraction["reason"],
            "blamesKernel": False,
            "primary": None,
            "evidence": None,
        }
    return verdict
