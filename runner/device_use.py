"""Shares out a GPU: to one timed job at a time, or to as many untimed jobs as fit."""

import fcntl
import logging
import math
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from runner.result import Device
from runner.spec import Problem, work_of
from runner.zygote_handle import RunnerError

# A kernel's shared block, its workspace and its part of the judge's, over the bytes of a call.
MEMORY_FACTOR = {"forward": 5, "training": 7}
# The CUDA contexts of a kernel's processes.
PROCESSES_BYTES = 2 << 30
# Edge cases are small, but for one, which waits for its room.
GPU_BYTES_PER_EDGE_JOB, GPU_BYTES_PER_HUGE_CALL = 5 << 30, 36 << 30

logger = logging.getLogger(__name__)


class CountedStep(str):
    """The text of a step, with how much of its stage is done, for a progress bar."""

    stage: str
    share_done: float

    def __new__(cls, text: str, stage: str = "", share_done: float = 0) -> "CountedStep":
        step = super().__new__(cls, text)
        step.stage, step.share_done = stage, share_done
        return step


def bytes_for_each_kernel(problem: Problem) -> int:
    """Estimate the GPU memory that one kernel takes in a job on a contract's largest case."""
    formula = (problem.definition or {})["bytes"] if problem.format == "contract" else ""
    cases = (case.args for case in problem.benchmarks if formula)
    sizes = (work_of(formula, case) for case in cases)
    return MEMORY_FACTOR[problem.pass_name] * max(sizes, default=1 << 30) + PROCESSES_BYTES


@contextmanager
def exclusive_use(
    device: Device, on_step: Callable[[str], None], while_waiting: Callable[[], None]
) -> Iterator[None]:
    """Keeps two installations, or a worker and a local measurement, off one GPU at a time."""
    if device["kind"] != "cuda":
        yield
        return
    with _lock_file(device["uuid"]) as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            on_step(f"Waiting for another measurement on {device['name']}")
            while_waiting()
            time.sleep(0.2)
        yield


@contextmanager
def room_locks(device: Device, *, is_wanted: bool) -> Iterator[list[int]]:
    """Yield a descriptor to lock for each call of over 2³¹ elements that fits a GPU at once."""
    count = max(1, (device["memoryBytes"] or 0) // GPU_BYTES_PER_HUGE_CALL)
    names = [f"{device['uuid']}-room-{n}" for n in range(count)]
    names = names if is_wanted and device["kind"] == "cuda" else []
    with ExitStack() as stack:
        yield [stack.enter_context(_lock_file(name)).fileno() for name in names]


def _lock_file(name: str) -> BinaryIO:
    path = Path(tempfile.gettempdir(), f"kernelproof-{name}.lock")
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o644)
    return path.open("rb")


def run_side_by_side(
    title: str,
    builds: Sequence[tuple[int, Callable[[Callable[[], None]], None]]],
    device: Device,
    on_step: Callable[[str], None],
    while_waiting: Callable[[], None],
) -> None:
    """Run as many builds at once as the cores allow, and as fit with the bytes that each needs."""
    # Each build is given a function to call while it waits, which raises once it is to stop.

    def check() -> None:
        if cancelled.is_set():
            raise RunnerError("The job was cancelled.")

    cancelled, cores = threading.Event(), len(os.sched_getaffinity(0))
    memory_bytes = (device["memoryBytes"] or 0) if device["kind"] == "cuda" else math.inf
    waiting = [*builds]
    running: dict[Future[None], int] = {}
    with exclusive_use(device, on_step, while_waiting), ThreadPoolExecutor(cores) as pool:
        try:
            while waiting or running:
                for size_bytes, build in [*waiting]:
                    fits = sum(running.values()) + size_bytes <= memory_bytes
                    if len(running) < cores and (fits or not running):
                        waiting.remove((size_bytes, build))
                        running[pool.submit(build, check)] = size_bytes
                ended = len(builds) - len(waiting) - len(running)
                step = f"{title}: {ended} of {len(builds)} kernels"
                on_step(CountedStep(step, title, ended / len(builds)))
                while_waiting()
                for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    del running[future]
                    if error := future.exception():
                        logger.warning("%s failed for one kernel: %s", title, error)
        finally:
            cancelled.set()
