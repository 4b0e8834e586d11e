"""Queues jobs, wakes workers for them, and takes back those whose worker died.

A Celery message carries only a job's id, and may be lost or repeated. So several times in each
lease, a worker renews its own, requeues those that ran out, and repeats the messages.
"""

import logging
from typing import Any

from celery import current_app
from django.db import transaction
from django.db.models import Count, Q
from django.utils import timezone

from jobs.fleet import GENERAL_QUEUE, Slot, capable_slots, device_queue, idle, live_slots
from jobs.models import Job, JobQuerySet, Worker, lease_duration
from jobs.needs import Needs, model_of

TASK_NAME = "kernelproof.run_job"
MAX_ATTEMPTS = 3
GPU_TOOLCHAINS = frozenset({"triton", "cutile", "nvcc"})
GIVEN_UP = f"Its worker stopped in mid-job {MAX_ATTEMPTS} times. Ask again to have it tried anew."
CANCELLED, WITHDRAWN = "An operator cancelled it.", "The account that asked for it cancelled it."

logger = logging.getLogger(__name__)


def enqueue(
    kind: str,
    queue: str,
    subject: str,
    payload: dict[str, Any],
    needs: Needs | None = None,
    requester: str = "",
) -> Job:
    needs = needs or Needs()
    target = model_of(needs) + ", again" * ("otherThan" in needs)
    # Or a request for one mode or pass would join the job for another.
    target += "".join(f", {one}" for one in (*payload.get("modes", []), payload.get("pass")) if one)
    with transaction.atomic():
        job, _ = Job.objects.unfinished().get_or_create(
            subject=subject,
            queue=queue,
            target=target,
            defaults={"kind": kind, "payload": payload, "needs": needs, "requester": requester},
        )
        # Not a partial: Django logs a failure by the callback's name, and fails if it has none.
        transaction.on_commit(lambda: _announce(job), robust=True)
    return job


def repeat(job: Job) -> Job:
    return enqueue(job.kind, job.queue, job.subject, job.payload, job.needs, job.requester)


def cancel(jobs: JobQuerySet, reason: str = CANCELLED) -> int:
    """Cancel jobs. A running one loses its lease, and its worker stops at the next step."""
    ended = {"state": Job.State.FAILED, "lease_token": None, "finished_at": timezone.now()}
    return jobs.unfinished().update(error=reason, **ended)


def is_cancelled(job: Job) -> bool:
    return job.error in (CANCELLED, WITHDRAWN)


def wake(slots: list[Slot]) -> None:
    """Send a message to each of these slots that is idle and has a job waiting."""
    for slot in idle(slots):
        if job := slot.next_job():
            _send(job, slot.inbox)


def sweep() -> None:
    """Requeue the jobs whose lease ran out, and forget workers that are long gone."""
    now = timezone.now()
    expired = Job.objects.filter(state=Job.State.RUNNING, lease_expires_at__lt=now)
    expired.filter(attempts__gte=MAX_ATTEMPTS).update(
        state=Job.State.FAILED,
        error=GIVEN_UP,
        lease_token=None,
        finished_at=now,
    )
    expired.update(state=Job.State.QUEUED, lease_token=None, step="")
    Worker.objects.filter(seen_at__lt=now - 10 * lease_duration()).delete()


def describe(job: Job) -> str:
    """Say what the job is doing, or why it is doing nothing."""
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
        if job.queue == GENERAL_QUEUE:
            return "Waiting: no running worker mirrors. Start `kernelproof worker --only mirror`."
        faults = sorted({worker.fault for worker in workers if worker.fault})
        if job.queue == device_queue("cuda"):
            model = model_of(job.needs)
            wanted, advice = (
                f"a GPU{f' ({model})' if model else ''}",
                [*faults, _advice_without_gpu(job.needs)],
            )
        else:
            wanted, advice = "a runner", faults or ["Start one with `kernelproof worker`."]
        return f"Waiting: no running worker has {wanted} that it can use. {' '.join(advice)}"
    lacking = min((slot.lacks(job.needs) for slot in live_slots(job.queue)), key=len, default=[])
    if lacking:
        return f"Waiting: it needs {' and '.join(lacking)}, which no running worker has."
    ahead = jobs_ahead(job)
    return f"Waiting: {ahead} ahead of it." if ahead else "Waiting for a worker to take it."


def _advice_without_gpu(needs: Needs) -> str:
    stays = "It stays queued until an operator starts `kernelproof worker` on a machine with one."
    if model_of(needs):
        return stays
    if GPU_TOOLCHAINS.isdisjoint(needs.get("toolchains", [])):
        return f"{stays} Plain PyTorch can be measured with `--device cpu` instead."
    return (
        f"{stays} This kernel cannot run on a CPU. "
        "`kernelproof check` measures it on a GPU of your own."
    )


def jobs_ahead(job: Job) -> int:
    """Estimate the jobs that run first, without those that are meant for another GPU model."""
    rivals = Job.objects.unfinished().filter(queue=job.queue)
    # No live worker could run those when they were asked for.
    rivals = rivals.filter(~Q(needs__has_key="card") | Q(needs__card=model_of(job.needs)))
    if model := job.needs.get("model"):
        rivals = rivals.filter(~Q(needs__has_key="model") | Q(needs__model=model))
    is_earlier = Q(created_at__lt=job.created_at)
    rows = rivals.values_list("requester").annotate(
        Count("pk"), early=Count("pk", filter=is_earlier)
    )
    counts = {requester: (total, earlier) for requester, total, earlier in rows}
    _, turns = counts.pop(job.requester, (0, 0))
    # Each other requester has a turn for each of this one's, and one more if it came first.
    return int(turns + sum(min(total, turns + bool(earlier)) for total, earlier in counts.values()))


def _announce(job: Job) -> None:
    """Wake the idle slots that can run a job. Busy and starting ones look for work themselves."""
    if job.queue == GENERAL_QUEUE:
        _send(job, job.queue)
    for slot in idle(capable_slots(job.queue, job.needs)):
        _send(job, slot.inbox)


def _send(job: Job, inbox: str) -> None:
    try:
        current_app.send_task(TASK_NAME, args=[str(job.id)], queue=inbox)
    except Exception as error:
        # The row is what counts. A worker's heartbeat sends the message again.
        logger.warning("The broker did not take job %s, which stays queued: %s", job.id, error)
