"""A worker's exclusive, expiring hold on one job."""

import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F
from django.utils import timezone

from jobs.models import Job, JobQuerySet, lease_duration

STEP_INTERVAL_S = 0.5


class LeaseLost(Exception):
    """The job is no longer this worker's to finish."""


@dataclass
class Lease:
    job: Job
    token: uuid.UUID
    # Set when the worker is stopping.
    stopping: threading.Event
    _unwritten_step: str = ""
    _step_written_at: float = 0

    def check(self) -> None:
        """Long work calls this often, so that a stopping worker does not have to wait for it."""
        if self.stopping.is_set():
            raise LeaseLost
        if self._unwritten_step and time.monotonic() - self._step_written_at >= STEP_INTERVAL_S:
            self._update(step=self._unwritten_step)
            self._unwritten_step, self._step_written_at = "", time.monotonic()

    def report(self, step: str) -> None:
        self._unwritten_step = step
        self.check()

    def finish(self, store: Callable[[], dict[str, Any]]) -> None:
        """`store` commits with the job's end or not at all, so a result is never stored twice."""
        with transaction.atomic():
            self._update(state=Job.State.DONE, finished_at=timezone.now(), step="")
            Job.objects.filter(pk=self.job.pk).update(outcome=store(), lease_token=None)

    def fail(self, error: str) -> None:
        self._held().update(
            state=Job.State.FAILED, error=error, finished_at=timezone.now(), lease_token=None
        )

    def release(self) -> None:
        """Hands the job back. An orderly stop does not count as an attempt."""
        self._held().update(
            state=Job.State.QUEUED, attempts=F("attempts") - 1, lease_token=None, step=""
        )

    def renew(self) -> None:
        self._held().update(lease_expires_at=timezone.now() + lease_duration())

    def _update(self, **fields: Any) -> None:
        if not self._held().update(**fields):
            raise LeaseLost

    def _held(self) -> JobQuerySet:
        return Job.objects.filter(pk=self.job.pk, lease_token=self.token)


def claim(job_id: str, worker: str, slot: str, stopping: threading.Event) -> Lease | None:
    """None if the job is taken or finished, or the slot is in use."""
    token = uuid.uuid4()
    try:
        with transaction.atomic():
            claimed = Job.objects.filter(pk=job_id, state=Job.State.QUEUED).update(
                state=Job.State.RUNNING,
                attempts=F("attempts") + 1,
                lease_token=token,
                lease_expires_at=timezone.now() + lease_duration(),
                worker=worker,
                slot=slot,
            )
    except IntegrityError:
        return None
    return Lease(Job.objects.get(pk=job_id), token, stopping) if claimed else None
