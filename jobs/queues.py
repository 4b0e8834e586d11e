"""Putting jobs in line, waking workers for them, and taking back those whose worker died."""

import logging
from functools import partial
from typing import Any

from celery import current_app
from django.db import transaction
from django.utils import timezone

from jobs.models import Job, Worker, lease_duration

TASK_NAME = "kernelproof.run_job"
GENERAL_QUEUE = "kernelproof-general"
MAX_ATTEMPTS = 3

logger = logging.getLogger(__name__)


def device_queue(device_kind: str) -> str:
    return f"kernelproof-{device_kind}"


def enqueue(kind: str, queue: str, subject: str, payload: dict[str, Any]) -> Job:
    with transaction.atomic():
        job, _ = Job.objects.unfinished().get_or_create(
            subject=subject, queue=queue, defaults={"kind": kind, "payload": payload}
        )
        transaction.on_commit(partial(_send, job))
    return job


def wake_next(queue: str) -> None:
    if job := Job.objects.queued().filter(queue=queue).first():
        _send(job)


def sweep(queues: list[str]) -> None:
    """Requeues jobs whose lease ran out, and repeats a message for each of `queues` with work."""
    now = timezone.now()
    expired = Job.objects.filter(state=Job.State.RUNNING, lease_expires_at__lt=now)
    expired.filter(attempts__gte=MAX_ATTEMPTS).update(
        state=Job.State.FAILED,
        error=f"Its worker stopped in mid-job {MAX_ATTEMPTS} times, so it is not tried again.",
        lease_token=None,
        finished_at=now,
    )
    expired.update(state=Job.State.QUEUED, lease_token=None, step="")
    Worker.objects.filter(seen_at__lt=now - 10 * lease_duration()).delete()
    for queue in queues:
        wake_next(queue)


def describe(job: Job) -> str:
    """What the job is doing, or why it is doing nothing."""
    if job.state == Job.State.RUNNING:
        if job.lease_expires_at and job.lease_expires_at < timezone.now():
            return "Its worker stopped answering. The next live worker will take it over."
        return job.step or "Starting"
    if job.state != Job.State.QUEUED:
        return job.error or "Done"
    workers = list(Worker.objects.alive())
    if not workers:
        return "Waiting: no worker is running. Start one with `kernelproof worker`."
    if not any(job.queue in worker.queues for worker in workers):
        faults = sorted({worker.fault for worker in workers if worker.fault})
        advice = " ".join(faults) or "Start one that has, or measure with `--device cpu`."
        wanted = "a GPU" if job.queue == device_queue("cuda") else "a runner"
        return f"Waiting: no running worker has {wanted} that it can use. {advice}"
    ahead = Job.objects.unfinished().filter(queue=job.queue, created_at__lt=job.created_at).count()
    return f"Waiting: {ahead} ahead of it." if ahead else "Waiting for a worker to take it."


def _send(job: Job) -> None:
    try:
        current_app.send_task(TASK_NAME, args=[str(job.id)], queue=job.queue)
    except Exception as error:
        # The row is what counts. A sweep sends the message again.
        logger.warning("The broker did not take job %s, which stays queued: %s", job.id, error)
