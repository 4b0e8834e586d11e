"""A kernel in a job: its supply of processes, and the one that is in use."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext

from runner.job import RunnerJob, kernel_role
from runner.judge.allowance import TimeAllowance
from runner.judge.remote import KernelLog, RemoteCandidate
from runner.judge.session import Session
from runner.result import Verdict
from runner.sandbox.channel import Channel
from runner.sandbox.namespaces import Sandbox

# A rival that has used more of its time than this might run out of it, if each process tuned.
MAX_SHARE_TO_TUNE_AGAIN = 0.2


class JudgedKernel:
    def __init__(
        self, sandbox: Sandbox, job: RunnerJob, position: int, processes: int, monitor: Channel
    ) -> None:
        """Fork its processes. The judge must hold no secret yet, and not have touched the GPU."""
        role = kernel_role(position)
        self.position = position
        self.kernel = job.kernels[position]
        self.log = KernelLog(sandbox, role)
        limit_s = sandbox.limits.job_s
        self._allowance = TimeAllowance(limit_s, monitor) if job.purpose.has_rivals else None
        with sandbox.apart_from_rivals() if len(job.kernels) > 1 else nullcontext():
            self.remotes = [
                RemoteCandidate(sandbox, role, job, self.log, self._allowance)
                for _ in range(processes)
            ]
        self.unused = list(self.remotes)
        # Sessions that have loaded the kernel, and wait for their round.
        self.loaded: list[Session] = []
        self.session: Session | None = None
        # What the session in use has been set up for.
        self.set_up_for: object = None

    @property
    def has_time_to_tune_again(self) -> bool:
        return self._allowance is not None and self._allowance.share_spent < MAX_SHARE_TO_TUNE_AGAIN

    def take_remote(self) -> RemoteCandidate:
        if self._allowance:
            self._allowance.require_some_left()
        if not self.unused:
            raise Verdict("unsupported", "Failures on other cases used up the kernel's processes.")
        remote = self.unused.pop(0)
        remote.finish_start()
        return remote

    def spare_sessions(self, make: Callable[[RemoteCandidate], Session]) -> Iterator[Session]:
        while self.unused:
            yield make(self.take_remote())

    def end_session(self) -> None:
        if self.session:
            self.session.close()
        self.session = self.set_up_for = None
