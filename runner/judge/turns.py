"""Samples one case in one mode. The rivals take turns, and each draw of inputs serves them all."""

import secrets
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from runner.formats.base import Oracle
from runner.judge import timer_checks
from runner.judge.cases import MeasuredCell
from runner.judge.draws import Draw
from runner.judge.session import Session
from runner.judge.staging import LoopShape
from runner.judge.timer_checks import TimedCall
from runner.judge.witness import RemoteWitness
from runner.result import Flag, Verdict
from runner.sampling import SamplingPlan, interquartile_mean

# One timed call in this many, chosen in secret, also has its error measured.
PRECISION_ODDS = 8
# Noise only lengthens the judge's and the witness's readings, so one that agrees is enough.
MAX_TRIES = 20
# Launching a graph takes the host some microseconds for each of its nodes.
GRAPH_HOLD_NS = 300_000


@dataclass
class Turn:
    """One cell's samples in one process."""

    cell: MeasuredCell
    session: Session
    # Secret, so that a kernel cannot be precise only when its precision is measured.
    precision_sample: int
    timed: list[TimedCall] = field(default_factory=list)
    waited: list[TimedCall] = field(default_factory=list)
    spent_s: float = 0

    @property
    def claimed_ns(self) -> float:
        return interquartile_mean([call.device_ns for call in self.timed])


@dataclass(frozen=True)
class Sampler:
    oracle: Oracle
    plan: SamplingPlan
    witness: RemoteWitness
    # A failure inside this is the cell's, and need not end the job.
    blaming: Callable[[MeasuredCell], AbstractContextManager[None]]
    # None in the device mode, where a sample is one call.
    loop: LoopShape | None
    # A time that is not ranked need not be confirmed.
    is_ranked: bool

    def sample(self, sessions: dict[MeasuredCell, Session], on_warm: Callable[[], None]) -> None:
        """Add one process's samples to each cell."""
        least = self.plan.graph_samples if self.loop else self.plan.min_samples
        turns = [Turn(cell, used, secrets.randbelow(least)) for cell, used in sessions.items()]
        # Priming makes a loop's first calls, so one test is enough there.
        untested = [turn for turn in turns if not (self.loop and turn.cell.was_tested)]
        self._each(untested, self._warm_up, draws=1)
        self._each(turns, self._prime if self.loop else self._wait, draws=1)
        on_warm()
        while waiting := [turn for turn in _alive(turns) if not self._has_enough(turn)]:
            self._each(waiting, self._time)
            if not self.loop and len(waiting[0].timed) % self.plan.samples_per_wait == 0:
                self._each(waiting, self._wait)
            # Nobody always follows the same rival.
            turns.append(turns.pop(0))
        if self.is_ranked and not self.loop:
            self._each(turns, self._hold_against_clock, draws=0)
        if self.witness.is_available():
            unconfirmed = [turn for turn in _alive(turns) if not _confirm_by_earlier_reading(turn)]
            self._each(unconfirmed, self._hold_against_witness)
        for turn in _alive(turns):
            turn.cell.timed.append(turn.timed)
            turn.cell.waited.append(turn.waited or turn.timed)

    def _each(
        self,
        turns: Sequence[Turn],
        step: Callable[[Turn, list[Draw]], None],
        draws: int | None = None,
    ) -> None:
        if not (alive := list(_alive(turns))):
            return
        start = time.monotonic()
        shared = self._draw(alive[0].cell, draws)
        drawing_s = (time.monotonic() - start) / len(alive)
        for turn in alive:
            start = time.monotonic()
            with self.blaming(turn.cell):
                step(turn, shared)
            if turn.timed:
                turn.spent_s += time.monotonic() - start + drawing_s

    def _draw(self, cell: MeasuredCell, count: int | None = None) -> list[Draw]:
        """Return fresh inputs for one sample. A loop needs one more, to warm up with."""
        if count is None:
            count = self.loop.calls + 1 if self.loop else 1
        facts = cell.facts
        return [Draw(self.oracle, facts, self.oracle.generate(facts.case)) for _ in range(count)]

    def _has_enough(self, turn: Turn) -> bool:
        if self.loop:
            is_eager = turn.cell.mode == "eager"
            return len(turn.timed) >= (
                self.plan.eager_samples if is_eager else self.plan.graph_samples
            )
        samples_ns = [call.device_ns for call in turn.timed]
        is_late = turn.spent_s > turn.cell.budget_s
        return self.plan.has_enough_samples(samples_ns, is_out_of_time=is_late)

    def _warm_up(self, turn: Turn, draws: list[Draw]) -> None:
        turn.session.test(draws[0])

    def _prime(self, turn: Turn, draws: list[Draw]) -> None:
        assert self.loop
        if turn.cell.mode == "graph" and turn.cell.facts.writes.changes_objects:
            reason = "This problem's calls change objects on the host, which no graph can repeat."
            raise Verdict("unsupported", reason)
        with _excusing_repeats(turn.cell):
            turn.session.prime(draws[0], turn.cell.mode, self.loop)

    def _wait(self, turn: Turn, draws: list[Draw]) -> None:
        turn.waited.append(turn.session.call(draws[0], hold_ns=0))

    def _time(self, turn: Turn, draws: list[Draw]) -> None:
        with_error = len(turn.timed) == turn.precision_sample
        with_error = with_error or secrets.randbelow(PRECISION_ODDS) == 0
        hold_ns, mode = self._hold_ns(turn), turn.cell.mode
        if self.loop is None:
            call = turn.session.call(draws[0], hold_ns, with_error=with_error)
        else:
            with _excusing_repeats(turn.cell) if mode == "eager" else _excusing_capture(turn):
                call = turn.session.loop(draws, mode, self.loop, hold_ns, with_error=with_error)
        if call.device_ns == 0:
            reason = "The output was right, but the timer saw no work on the device."
            raise Verdict("timer_mismatch", reason)
        turn.timed.append(call)

    def _hold_ns(self, turn: Turn) -> int:
        if self.loop:
            return GRAPH_HOLD_NS if turn.cell.mode == "graph" else 0
        if _is_hold_in_the_way(turn.timed, turn.waited):
            return 0
        return self.plan.hold_ns(min(call.host_ns for call in turn.waited))

    def _hold_against_clock(self, turn: Turn, _draws: list[Draw]) -> None:
        waited_ns = interquartile_mean([call.wait_ns for call in turn.waited])
        for claimed_ns, calls in ((turn.claimed_ns, [*turn.timed]), (waited_ns, [*turn.waited])):
            stalls_ns: list[int] = []
            while len(stalls_ns) < MAX_TRIES and timer_checks.clock_refusal(claimed_ns, calls):
                stalls_ns.append(turn.session.longest_stall_ns())
                calls.append(turn.session.call(self._draw(turn.cell)[0], calls[0].asked_hold_ns))
            if not timer_checks.clock_refusal(claimed_ns, calls):
                continue
            stall_ns = statistics.median_high(stalls_ns)
            if refusal := timer_checks.clock_refusal(claimed_ns, calls, stall_ns):
                raise refusal
            # Other programs may explain it, and so may a lie. The run gets no blame and no rank.
            reason = "The machine was too busy for the judge's clock to confirm the time."
            turn.cell.unconfirmed["judge_clock"] = Flag(code="noisy", reason=reason)

    def _hold_against_witness(self, turn: Turn, draws: list[Draw]) -> None:
        cell, least_ns = turn.cell, float("inf")
        # Long enough for the host to queue all the work, so that it overlaps as when it was timed.
        hold_ns = self.plan.hold_ns(min(call.host_ns for call in turn.timed))
        for _ in range(MAX_TRIES):
            busy_ns = turn.session.busy_ns(self.witness, draws, cell.mode, self.loop, hold_ns)
            if busy_ns is None:
                return
            least_ns = min(least_ns, busy_ns)
            if not (refusal := timer_checks.witness_refusal(turn.claimed_ns, least_ns)):
                cell.busy_ns.append(least_ns)
                return
            draws = self._draw(cell)
        if refusal and not self._is_gpu_shared():
            raise refusal
        reason = "The GPU was at work between the kernel's calls, so its time cannot be confirmed."
        cell.unconfirmed["witness"] = Flag(code="disturbed", reason=reason)

    def _is_gpu_shared(self) -> bool:
        """Tell whether the witness sees work while we make no call, which is another program's."""
        readings = []
        for _ in range(MAX_TRIES):
            self.witness.start()
            readings.append(self.witness.stop())
        return any(readings)


def _confirm_by_earlier_reading(turn: Turn) -> bool:
    """Confirm a claim if the witness has already seen the kernel do the work in that time."""
    seen_ns = turn.cell.busy_ns
    if not seen_ns or timer_checks.witness_refusal(turn.claimed_ns, seen_ns[-1]):
        return False
    seen_ns.append(seen_ns[-1])
    return True


def _alive(turns: Sequence[Turn]) -> Iterator[Turn]:
    return (turn for turn in turns if turn.cell.failure is None)


@contextmanager
def _excusing_repeats(cell: MeasuredCell) -> Iterator[None]:
    """Report a crash as `unsupported` where the problem's calls change their own inputs."""
    # Warming up repeats a call on the inputs that it left, so a right kernel may fill a cache.
    try:
        yield
    except Verdict as verdict:
        writes = cell.facts.writes
        is_stateful = writes.required or writes.changes_objects
        if not is_stateful or verdict.status not in ("runtime_error", "illegal_address"):
            raise
        reason = (
            "This problem's calls change their inputs, and repeating one to warm up a loop failed. "
            "The device mode repeats none."
        )
        raise Verdict("unsupported", f"{reason} {verdict.reason}") from None


@contextmanager
def _excusing_capture(turn: Turn) -> Iterator[None]:
    """Report a wrong first replay as a faulty capture. Later wrong values are the kernel's."""
    try:
        yield
    except Verdict as verdict:
        if verdict.status != "incorrect_numerical" or turn.timed or turn.cell.timed:
            raise
        reason = "It cannot be captured: it is right when called, and wrong when replayed."
        raise Verdict("not_capturable", f"{reason} {verdict.reason}") from None


def _is_hold_in_the_way(timed: list[TimedCall], waited: list[TimedCall]) -> bool:
    """Tell whether calls read longer behind a hold, so that the kernel is better timed without."""
    # A stream that ignores the hold starts early, and the span then includes the hold's rest.
    held_ns = [call.device_ns for call in timed if call.asked_hold_ns]
    return len(held_ns) >= 2 and min(held_ns) > min(call.device_ns for call in waited) + 50_000
