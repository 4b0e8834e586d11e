"""A Celery worker: it finds its devices, gives each one job at a time, and keeps its leases."""

import logging
import math
import os
import socket
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from celery.beat import EmbeddedService
from celery.signals import setup_logging, worker_shutting_down
from django.conf import settings
from django.db import connection
from django.utils import timezone

from contests.runners import Runners
from evidence.doubts import upkeep
from evidence.measuring import bench_jobs, measure_jobs, profile_jobs
from jobs import queues
from jobs.fleet import GENERAL_QUEUE, Slot, idle
from jobs.leases import Lease, LeaseLost, claim
from jobs.models import Worker
from jobs.outages import DATABASE_ERRORS, is_outage
from kernelproof.celery import app
from mirror import syncing
from mirror.fetch import source_files
from runner.errors import InputError
from runner.zygote_handle import RunnerError

WORK = ("mirror", "cuda", "cpu")
BEATS_PER_LEASE = 6
QUEUE_SYNCS_TASK = "kernelproof.queue_due_syncs"
DEVICE_JOBS = {
    measure_jobs.JOB_KIND: measure_jobs.run_job,
    bench_jobs.JOB_KIND: bench_jobs.run_job,
    profile_jobs.JOB_KIND: profile_jobs.run_job,
}
GENERAL_JOBS = {
    source_files.JOB_KIND: source_files.run_job,
    syncing.JOB_KIND: syncing.run_job,
    upkeep.JOB_KIND: upkeep.run_job,
}

logger = logging.getLogger(__name__)


@contextmanager
def _outlasting_outages() -> Iterator[None]:
    """The next heartbeat or message does again what the database refused."""
    try:
        yield
    except DATABASE_ERRORS as error:
        logger.warning("The database failed: %s", error, exc_info=not is_outage(error))
        connection.close()


def _start_beat() -> Any:
    """Each worker has its own, which keeps no state: the rows say what is due."""
    interval_s = settings.LEASE_SECONDS / BEATS_PER_LEASE
    options = {"queue": GENERAL_QUEUE, "expires": settings.LEASE_SECONDS}
    entry = {"task": QUEUE_SYNCS_TASK, "schedule": interval_s, "options": options}
    app.conf.beat_schedule = {QUEUE_SYNCS_TASK: entry}
    beat: Any = EmbeddedService(app, thread=True, scheduler_cls="celery.beat:Scheduler")
    beat.start()
    return beat


@setup_logging.connect
def _keep_our_logging(**_signal: object) -> None:
    """Celery adds handlers of its own unless something listens to this."""


class WorkerProcess:
    def __init__(self, runner: Runners, work: Collection[str] = WORK) -> None:
        self._kinds_of_work = work
        self._runner = runner
        self._name = f"{socket.gethostname()}-{os.getpid()}"
        self._slots = [Slot(self._name, GENERAL_QUEUE)] if "mirror" in work else []
        self._toolchains: list[str] = []
        self._packages: dict[str, str] = {}
        self._fault = ""
        self._leases: dict[UUID, Lease] = {}
        self._stopping = threading.Event()
        self._beat_at = self._steady_since = -math.inf

    def run(self) -> None:
        if set(self._kinds_of_work) != {"mirror"}:
            self._find_devices()
        if not self._slots:
            raise InputError(self._fault or "PyTorch finds no NVIDIA GPU here.")

        @app.task(name=queues.TASK_NAME)
        def run_job(job_id: str) -> None:
            with _outlasting_outages():
                self._run_next_job()

        @app.task(name=QUEUE_SYNCS_TASK)
        def queue_due_syncs() -> None:
            with _outlasting_outages():
                syncing.queue_due()

        beat = _start_beat() if GENERAL_QUEUE in self._queues else None
        worker_shutting_down.connect(self._on_shutdown)
        heart = threading.Thread(target=self._beat_until_stopped, daemon=True)
        heart.start()
        try:
            app.Worker(
                hostname=self._name,
                queues=sorted({*self._queues, *(slot.inbox for slot in self._slots)}),
                pool="threads",
                # One thread is always free to turn away a message for a busy slot.
                concurrency=len(self._slots) + 1,
                quiet=True,
                loglevel="WARNING",
                without_gossip=True,
                without_heartbeat=True,
                without_mingle=True,
            ).start()
        finally:
            self._stopping.set()
            if beat:
                beat.stop()
            heart.join()
            with _outlasting_outages():
                Worker.objects.filter(name=self._name).delete()

    @property
    def _queues(self) -> list[str]:
        return sorted({slot.queue for slot in self._slots})

    def _find_devices(self) -> None:
        try:
            self._runner.require_containment()
        except RunnerError as error:
            self._fault = str(error)
            if self._slots:
                logger.warning("This worker mirrors source but measures nothing. %s", error)
            return
        devices = [d for d in self._runner.machine.devices if d["kind"] in self._kinds_of_work]
        self._toolchains = self._runner.machine.toolchains
        self._packages = self._runner.package_versions()
        self._slots += [Slot.of(device, self._toolchains, self._packages) for device in devices]
        if devices:
            logger.info("This worker measures on: %s", ", ".join(d["name"] for d in devices))

    def _on_shutdown(self, **_signal: object) -> None:
        self._stopping.set()

    def _beat_until_stopped(self) -> None:
        while not self._stopping.is_set():
            with _outlasting_outages():
                self._beat()
            self._stopping.wait(settings.LEASE_SECONDS / BEATS_PER_LEASE)
        connection.close()

    def _beat(self) -> None:
        for lease in list(self._leases.values()):
            lease.renew()
        facts = {
            "queues": self._queues,
            "devices": [slot.device for slot in self._slots if slot.device],
            "toolchains": self._toolchains,
            "packages": self._packages,
            "fault": self._fault,
            "seen_at": timezone.now(),
        }
        Worker.objects.update_or_create(name=self._name, defaults=facts)
        if self._is_steady():
            queues.sweep()
        queues.wake(self._slots)

    def _is_steady(self) -> bool:
        """Note a heartbeat, and say whether the last few were all on time.

        A database that was locked or away kept every worker from renewing its leases. They need
        time to do so, or a sweep would take their jobs and drop their finished measurements.
        """
        now, grace_s = time.monotonic(), settings.LEASE_SECONDS / 2
        if now - self._beat_at > grace_s:
            self._steady_since = now
        self._beat_at = now
        return now - self._steady_since >= grace_s

    def _run_next_job(self) -> None:
        """A message only says that there is work. Each slot chooses its own next job."""
        for slot in self._slots:
            while not self._stopping.is_set() and idle([slot]) and (job := slot.next_job()):
                if lease := claim(str(job.pk), self._name, slot.name, self._stopping):
                    # Another free slot may take the next job meanwhile.
                    queues.wake(self._slots)
                    self._work(lease, slot)
                    queues.wake([slot])
                    return

    def _work(self, lease: Lease, slot: Slot) -> None:
        needs = lease.job.needs
        if "path" in needs and not os.path.exists(needs["path"]) and slot.may_pass_on(needs):
            lease.release(needs=needs | {"otherThan": [*needs.get("otherThan", []), slot.name]})
            return
        self._leases[lease.token] = lease
        facts = {"jobId": lease.job.id, "jobKind": lease.job.kind, "worker": self._name}
        log = logging.LoggerAdapter(logger, {"facts": facts})
        log.info("Job %s started: %s", lease.job.id, lease.job.subject)
        try:
            if lease.job.kind in DEVICE_JOBS and slot.device:
                DEVICE_JOBS[lease.job.kind](lease, self._runner, slot.device)
            elif lease.job.kind in GENERAL_JOBS:
                GENERAL_JOBS[lease.job.kind](lease)
            else:
                raise InputError(f"This worker knows no job of kind {lease.job.kind!r}.")
            log.info("Job %s is done.", lease.job.id)
        except LeaseLost:
            lease.release()
        except (InputError, RunnerError) as error:
            log.warning("Job %s failed: %s", lease.job.id, error)
            lease.fail(str(error))
        except Exception as error:
            if is_outage(error):
                # It counts as an attempt, so that a job that fills the disk ends at last.
                log.warning("Job %s runs again when its lease ends: %s", lease.job.id, error)
                connection.close()
            else:
                log.exception("Job %s failed.", lease.job.id)
                lease.fail(f"The worker failed: {type(error).__name__}: {error}")
        finally:
            del self._leases[lease.token]
