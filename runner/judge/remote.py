"""The judge's hold on one candidate process: it runs only while it answers a request."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, NoReturn

from runner.candidate import main as candidate
from runner.job import RunnerJob
from runner.judge import failures
from runner.judge.allowance import TimeAllowance
from runner.result import Verdict
from runner.sandbox.channel import ChannelClosed, MalformedMessage
from runner.sandbox.namespaces import Sandbox, libc
from runner.sandbox.processes import fork_with_channel, read_tail
from runner.spec import Json

MAX_REPLY_BYTES = 1 << 20
LOG_TAIL_BYTES = 8000
START_TIMEOUT_S = 120


class KernelLog:
    """What the kernel's processes print. Opened before the judge loses sight of their folder."""

    def __init__(self, sandbox: Sandbox, role: str) -> None:
        path = sandbox.scratch(role) / candidate.LOG_NAME
        self._file: BinaryIO = path.open("w+b")
        path.chmod(0o666)
        self._limit_bytes = sandbox.limits.output_bytes

    def check_size(self) -> None:
        if os.fstat(self._file.fileno()).st_size > self._limit_bytes:
            reason = f"The kernel printed more than {self._limit_bytes} bytes."
            raise Verdict("resource_exceeded", reason)

    def tail(self) -> str:
        return read_tail(self._file.fileno(), LOG_TAIL_BYTES)


class RemoteCandidate:
    def __init__(
        self,
        sandbox: Sandbox,
        role: str,
        job: RunnerJob,
        log: KernelLog,
        allowance: TimeAllowance | None,
    ) -> None:
        """Fork the candidate, before the judge holds a secret or has touched the GPU."""
        self._log = log
        self._allowance = allowance
        self._counted_until_s = 0.0
        self._sandboxed = sandbox.enabled
        self._exit_code: int | None = None
        self._is_started = self._is_ready = False
        main = partial(candidate.main, sandbox, role, job)
        # Nsight Compute's report comes as text, which is a third larger.
        max_reply_bytes = MAX_REPLY_BYTES + 2 * job.purpose.report_bytes
        self._pid, self._channel = fork_with_channel(main, max_reply_bytes)
        self.round_trip_ns = 0

    def wait_until_confined(self) -> None:
        self._channel.receive()

    def begin_start(self) -> None:
        """Let the candidate open the device while the judge does other work."""
        if not self._is_started:
            self._is_started = True
            self.begin("start")

    def begin(self, action: str, **fields: object) -> None:
        """Ask without waiting. `finish` takes the reply."""
        self._signal(signal.SIGCONT)
        with suppress(ChannelClosed):
            self._channel.send({"do": action, **fields})

    def finish(self, timeout_s: float) -> Json:
        # Each other request stops every process of the job.
        self._signal(signal.SIGCONT)
        reply = self._reply(timeout_s)
        self._count_wait()
        return reply

    def finish_start(self) -> None:
        if self._is_ready:
            return
        self.begin_start()
        try:
            self.finish(START_TIMEOUT_S)
            self._is_ready = True
        except Verdict as verdict:
            reason = f"This worker could not open the device: {verdict.reason}"
            raise Verdict("unsupported", reason) from None

    def request(
        self, action: str, timeout_s: float, fds: Sequence[int] = (), **fields: object
    ) -> Json:
        """Ask and wait. `round_trip_ns` runs from before the process may move until its answer."""
        if action not in ("call", "loop"):
            # A long message could not be sent to a process that is not reading.
            self._signal(signal.SIGCONT)
        with suppress(ChannelClosed):
            self._channel.send({"do": action, **fields}, fds)
        start_ns = time.perf_counter_ns()
        self._signal(signal.SIGCONT)
        reply = self._reply(timeout_s)
        self.freeze()
        self.round_trip_ns = time.perf_counter_ns() - start_ns
        self._log.check_size()
        self._count_wait()
        return reply

    @contextmanager
    def sharing_our_core(self) -> Iterator[None]:
        """Run the candidate on the judge's core, since waking an idle one can take 100 µs."""
        cores = os.sched_getaffinity(0)
        try:
            self._set_cores({libc.sched_getcpu()})
            yield
        finally:
            self._set_cores(cores)

    def _set_cores(self, cores: set[int]) -> None:
        for pid in (0, self._pid):
            with suppress(OSError):
                os.sched_setaffinity(pid, cores)

    @property
    def has_ended(self) -> bool:
        return self._exit_code is not None

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._channel.close()

    def wait_until_gone(self) -> None:
        if self._exit_code is None:
            self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])

    def _count_wait(self) -> None:
        since_s, self._counted_until_s = self._counted_until_s, time.monotonic()
        if self._allowance:
            self._allowance.spend(self._counted_until_s - since_s)

    def _reply(self, timeout_s: float) -> Json:
        self._counted_until_s = time.monotonic()
        deadline = self._counted_until_s + timeout_s

        def check_on_it() -> None:
            self._log.check_size()
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            if pid:
                self._exit_code = os.waitstatus_to_exitcode(status)
                raise failures.from_exit(self._exit_code)
            if time.monotonic() > deadline:
                raise Verdict("timeout", f"The kernel did not finish within {timeout_s:g} s.")
            self._count_wait()

        try:
            reply = self._channel.receive(check_on_it)
        except ChannelClosed:
            while True:
                check_on_it()
                time.sleep(0.01)
        except MalformedMessage as error:
            refuse_reply(str(error))
        match reply:
            case {"error": {"kind": "NotPlainData", "message": str(message)}}:
                raise Verdict("policy_violation", f"The output is refused: {message[:300]}.")
            case {"error": {"kind": "Unsupported", "message": str(message)}}:
                raise Verdict("unsupported", message[:300])
            case {"error": {"kind": "NotCapturable", "message": str(message)}}:
                raise Verdict("not_capturable", f"It cannot be captured. {message[:300]}")
            case {"error": {"kind": str(kind), "message": str(message)}}:
                raise failures.from_exception(kind, message)
        return reply

    def freeze(self) -> None:
        """Stop the candidate, so that no thread of it works on inputs early or outputs late."""
        if self._sandboxed and os.getpid() == 1:
            # As the first process of the job's own PID namespace, this reaches every process of
            # the job, also those that left the candidate's group, and no other.
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGSTOP)
        else:
            self._signal(signal.SIGSTOP)

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._pid, number)


def refuse_reply(detail: str) -> NoReturn:
    raise Verdict("policy_violation", f"The kernel interfered with the harness: {detail}.")
