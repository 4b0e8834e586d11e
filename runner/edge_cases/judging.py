"""Takes one kernel through a contract's edge cases, in the judge. A crash ends only its own."""

import fcntl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.backends.base import Backend
from runner.candidate.loading import import_file
from runner.edge_cases.listing import OVER_2_31, EdgeCase, shapes_for
from runner.edge_cases.remote_calls import RemoteCaller
from runner.edge_cases.report import EdgeResult, Outcome, untried
from runner.edge_cases.trials import Trial
from runner.formats.training import reference_for
from runner.job import RunnerJob
from runner.judge.entrants import JudgedKernel
from runner.judge.failures import is_shortage
from runner.judge.progress import JudgeProgress, blaming_the_problem, without_folders
from runner.result import Verdict
from runner.spec import EDGE_CASES_FILE, REFERENCE_FILE

# These are tried on the first of the contract's shapes alone.
ON_ONE_SHAPE = ("no_rows", "repeatable_bits", "batch_invariant", OVER_2_31)
WRONG_STATUSES = ("incorrect_shape", "incorrect_dtype", "incorrect_numerical", "policy_violation")
UNTRIED_STATUSES = ("unsupported", "invalid_reference", "out_of_memory", "resource_exceeded")


class EdgeJudge:
    def __init__(
        self,
        job: RunnerJob,
        kernel: JudgedKernel,
        backend: Backend,
        progress: JudgeProgress,
        folder: Path,
        room_locks: Sequence[int],
    ) -> None:
        """Jobs that share a GPU take turns at its memory, by the files `room_locks`."""
        self._job, self._kernel, self._backend = job, kernel, backend
        self._progress, self._room_locks = progress, room_locks
        own = folder / EDGE_CASES_FILE
        self._modules = (
            reference_for(job.problem, folder, import_file("reference", folder / REFERENCE_FILE)),
            import_file("edge_cases", own) if own.exists() else None,
        )
        self._caller: RemoteCaller | None = None

    def results(self) -> Iterator[EdgeResult]:
        for edge in self._job.edge_cases:
            self._progress.tell(f"Edge case {edge.name}")
            with self._room(1 if edge.name == OVER_2_31 else 0):
                result, was_short = self._try(edge)
            if self._room_locks and (
                was_short or (edge.required and result["outcome"] == "crashed")
            ):
                # Another job on this GPU may have held the memory, or have caused the fault.
                with self._room(len(self._room_locks)):
                    result, _ = self._try(edge)
            yield result

    def _try(self, edge: EdgeCase) -> tuple[EdgeResult, bool]:
        """Return the outcome, and whether it was for lack of memory."""
        # A kernel that cannot be loaded has no outcomes, so that ends the job.
        self._caller = self._caller or RemoteCaller(
            self._kernel.take_remote(), self._backend, self._job.problem, self._kernel.kernel
        )
        result, was_short = untried(edge, None), False
        result["outcome"] = "right"
        dtype, memory_bytes = (
            self._job.problem.benchmarks[0].args["dtype"],
            self._job.device["memoryBytes"],
        )
        takes = self._caller.takes
        shapes = shapes_for(self._job.problem, edge, lambda one: takes(one | {"dtype": dtype}))
        for shape in shapes[:1] if edge.name in ON_ONE_SHAPE else shapes:
            trial = Trial(
                self._job.problem,
                self._modules,
                edge,
                shape | {"dtype": dtype},
                self._caller,
                self._backend.torch_device,
                memory_bytes,
            )
            try:
                with blaming_the_problem():
                    trial.run()
            except Verdict as verdict:
                was_short = is_shortage({"status": verdict.status, "reason": verdict.reason})
                is_fit = verdict.status != "timeout" and self._caller.is_fit()
                outcome = _outcome(verdict, is_fit=is_fit, was_short=was_short)
                # A refusal of one shape must not hide a wrong answer to another.
                if result["outcome"] == "right" or outcome != "refused":
                    result |= {"outcome": outcome, "reason": without_folders(verdict.reason)}
                    result |= {"case": trial.case, "seed": trial.seed}
                    result["passed"] = [] if outcome == "not_tried" else trial.passed
                if not is_fit or was_short:
                    self._end_process()
                if outcome != "refused":
                    break
        if edge.name == OVER_2_31:
            self._end_process()
        return result, was_short

    def _end_process(self) -> None:
        if self._caller:
            self._caller.close()
        self._caller = None

    @contextmanager
    def _room(self, count: int) -> Iterator[None]:
        """Hold this many of the locks. Several are taken in order, so no two jobs deadlock."""
        held: list[int] = []
        while self._room_locks and len(held) < count:
            for lock in self._room_locks if count == 1 else [self._room_locks[len(held)]]:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    held.append(lock)
                    break
            else:
                time.sleep(0.05)
        try:
            yield
        finally:
            self._backend.leave_room(max_cached_share=0 if held else 0.005)
            for lock in held:
                fcntl.flock(lock, fcntl.LOCK_UN)


def _outcome(verdict: Verdict, *, is_fit: bool, was_short: bool) -> Outcome:
    if verdict.status in WRONG_STATUSES:
        return "wrong"
    if verdict.status in UNTRIED_STATUSES or was_short:
        return "not_tried"
    return (
        "refused" if is_fit and verdict.status not in ("illegal_address", "crashed") else "crashed"
    )
