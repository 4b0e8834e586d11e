"""Lists the workers, their devices, and the jobs that wait for them."""

import re
from typing import get_args

from django.db.models import Count
from django.utils import timezone

from api.common import parts
from api.http.errors import ApiError, found_or_404
from api.http.readers import Reader
from api.submissions import schema
from catalog.contracts import stored_contracts
from catalog.identity import ID_PATTERN
from jobs import queues
from jobs.fleet import capable_slots
from jobs.models import Job, Worker
from jobs.needs import model_of
from runner.spec import package_key

MAX_WAITING, MAX_FINISHED = 50, 20
MEASUREMENTS = ("measure", "bench", "profile")
STATES: dict[str, schema.JobState] = {name: name for name in get_args(schema.JobState)}


def fleet_dossier() -> schema.Fleet:
    alive = set(Worker.objects.alive().values_list("pk", flat=True))
    running = list(Job.objects.filter(state=Job.State.RUNNING).order_by("created_at"))
    busy = {job.slot for job in running}
    finished = Job.objects.exclude(finished_at=None).order_by("-finished_at")
    counts = dict(Job.objects.values_list("state").annotate(Count("pk")))
    libraries = {
        package_key(adapter.library.package)
        for contract in stored_contracts()
        for adapter in contract.adapters
    }
    return {
        "workers": [
            {
                "name": worker.name,
                "alive": worker.pk in alive,
                "seenAt": parts.timestamp(worker.seen_at),
                "toolchains": worker.toolchains,
                # Only what adapters call, since all else would tell strangers what to attack.
                "packages": {n: v for n, v in sorted(worker.packages.items()) if n in libraries},
                "fault": worker.fault or None,
                "devices": [
                    {
                        "kind": device["kind"],
                        "name": device["name"],
                        "uuid": device["uuid"],
                        "architecture": device["architecture"],
                        "busy": device["uuid"] in busy,
                    }
                    for device in worker.devices
                ],
            }
            for worker in Worker.objects.order_by("name")
        ],
        "jobCounts": {state: counts.get(state, 0) for state in Job.State.values},
        "jobs": [
            job_row(job)
            for job in (*running, *Job.objects.queued()[:MAX_WAITING], *finished[:MAX_FINISHED])
        ],
        "generatedAt": parts.timestamp(timezone.now()),
    }


def may_cancel(reader: Reader | None, job: Job) -> bool:
    is_entitled = reader is not None and (reader.is_operator or reader.name == job.requester)
    return is_entitled and job.kind in MEASUREMENTS and not job.is_finished


def cancel_job(reader: Reader | None, reference: str) -> Job:
    """Cancel a measurement. One that has ended meanwhile stays as it is."""
    jobs = Job.objects.filter(kind__in=MEASUREMENTS)
    found = jobs.filter(pk=reference).first() if re.fullmatch(ID_PATTERN, reference) else None
    if not (job := found_or_404(found, "job", reference)).is_finished:
        if reader is None or not may_cancel(reader, job):
            raise ApiError(403, "NOT_YOURS", "Only the account that asked for a job may cancel it.")
        is_own = reader.name == job.requester
        queues.cancel(jobs.filter(pk=job.pk), queues.WITHDRAWN if is_own else queues.CANCELLED)
        job.refresh_from_db()
    return job


def job_row(job: Job) -> schema.FleetJob:
    """Describe a job in public. Subjects and errors that may name an operator's files stay out."""
    is_measurement = job.kind in MEASUREMENTS
    verb, _, target = job.subject.partition(" ")
    is_cancelled = queues.is_cancelled(job)
    is_queued = job.state == Job.State.QUEUED
    has_own_words = is_queued or is_cancelled or job.error == queues.GIVEN_UP
    is_public = has_own_words or (is_measurement and not job.error)
    return {
        "id": str(job.id),
        "kind": job.kind,
        "implementation": target if verb == "measure" else None,
        "device": job.queue.removeprefix("kernelproof-") if is_measurement else None,
        "model": model_of(job.needs) or None,
        "state": STATES[job.state],
        "waiting": is_measurement and is_queued and not capable_slots(job.queue, job.needs),
        "cancelled": is_cancelled,
        "detail": queues.describe(job) if is_public else job.state.capitalize(),
        "jobsAhead": queues.jobs_ahead(job) if is_queued else None,
        "runId": (job.outcome or {}).get("runId"),
        "createdAt": parts.timestamp(job.created_at),
    }
