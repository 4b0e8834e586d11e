"""What one kernel did on one case in one mode, and what that comes to. Judge side."""

import statistics
import time
from dataclasses import dataclass, field
from functools import partial

from runner.backends.base import Backend
from runner.expressions import evaluate
from runner.formats.base import Oracle
from runner.judge import timer_checks
from runner.judge.entrants import JudgedKernel
from runner.judge.facts import CaseFacts
from runner.judge.timer_checks import TimedCall
from runner.result import CaseResult, Ceilings, Device, Flag
from runner.sampling import summarise
from runner.spec import Json, Mode

MIN_REFERENCE_SAMPLES, MAX_REFERENCE_SAMPLES = 3, 15
REFERENCE_BUDGET_S = 0.03


@dataclass(eq=False)
class MeasuredCell:
    entrant: JudgedKernel
    # The case's position among the problem's benchmarks.
    position: int
    mode: Mode
    facts: CaseFacts = field(init=False)
    is_scored: bool = True
    # For sampling it in one process.
    budget_s: float = 0
    # One list of samples for each process. In a loop's mode, a sample is a loop's mean call.
    timed: list[list[TimedCall]] = field(default_factory=list)
    waited: list[list[TimedCall]] = field(default_factory=list)
    busy_ns: list[float] = field(default_factory=list)
    eager_ns: float | None = None
    peak_bytes: int | None = None
    # The checks of its time that could neither confirm nor refute it, each with its flag.
    unconfirmed: dict[str, Flag] = field(default_factory=dict)
    # The findings of a cell that will get no time.
    failure: Json | None = None

    @property
    def samples_ns(self) -> list[list[int]]:
        return [[call.device_ns for call in calls] for calls in self.timed]

    @property
    def is_studied(self) -> bool:
        return hasattr(self, "facts")

    @property
    def was_tested(self) -> bool:
        """Whether an untimed call of this case has been checked, as it is for its memory."""
        return bool(self.timed) or self.peak_bytes is not None

    def summary(
        self, oracle: Oracle, device: Device, ceilings: Ceilings, reference_ns: float
    ) -> CaseResult:
        facts = self.facts
        timed = [call for calls in self.timed for call in calls]
        score = summarise(self.samples_ns)
        seconds = score["valueNs"] / 1e9
        waits_ns = [[call.wait_ns for call in calls] for calls in self.waited]
        errors = sorted(call.relative_error for call in timed if call.relative_error is not None)
        formula = oracle.problem.flops
        flops = evaluate(formula, facts.case.args) if formula else None
        written_bytes = timed[0].output_bytes
        stated_bytes = oracle.stated_bytes(facts.case)
        moved_bytes = stated_bytes or facts.input_bytes + written_bytes
        # Where a kernel reads only a part of its inputs, their size says nothing of its rate.
        is_rate_known = stated_bytes or oracle.reads_all_inputs
        bytes_per_second = moved_bytes / seconds if is_rate_known else None
        read_bytes = facts.input_bytes if oracle.reads_all_inputs else 0
        if self.mode != "device":
            # A loop's cache is emptied by its own traffic, which may spare some lines.
            read_bytes = max(0, read_bytes - (device["l2Bytes"] or 0))
        # The measured ceiling is bf16's, which narrower formats may exceed.
        has_flop_ceiling = facts.narrowest_input_bytes >= 2
        memory_share = _share(bytes_per_second, ceilings["bytesPerSecond"])
        share = max(memory_share, _share(flops and flops / seconds, ceilings["flopsPerSecond"]))
        is_share_known = share > 0 and (has_flop_ceiling or share == memory_share)
        return CaseResult(
            args=facts.case.args,
            medianNs=score["valueNs"],
            lowNs=score["lowNs"],
            highNs=score["highNs"],
            samplesNs=self.samples_ns,
            waitMedianNs=summarise(waits_ns)["valueNs"],
            waitSamplesNs=waits_ns,
            judgeBoundNs=round(max(0, timer_checks.judge_bound_ns(timed)))
            * (self.mode == "device"),
            referenceNs=reference_ns,
            speedup=round(reference_ns / score["valueNs"], 3),
            bytesMoved=moved_bytes,
            gbPerSecond=bytes_per_second and round(bytes_per_second / 1e9, 2),
            flops=flops,
            tflopsPerSecond=flops and round(flops / seconds / 1e12, 4),
            shareOfLimit=round(share, 3) if is_share_known else None,
            floorNs=timer_checks.floor_ns(
                device, ceilings, read_bytes, written_bytes, flops if has_flop_ceiling else None
            ),
            # Imprecision has to reach a quarter of the calls to move the time, so it shows here.
            relativeError=errors[3 * len(errors) // 4] if errors else None,
            busyNs=round(statistics.median(self.busy_ns), 1) if self.busy_ns else None,
            eagerNs=score["valueNs"] if self.mode == "eager" else self.eager_ns,
            peakBytes=self.peak_bytes,
        )


def time_reference(oracle: Oracle, facts: CaseFacts, backend: Backend) -> float:
    def time_once(hold_ns: int) -> tuple[int, int]:
        reference = partial(oracle.reference, oracle.generate(facts.case))
        reading = backend.time_cold(reference, hold_ns)
        return reading.device_ns, reading.host_ns

    deadline = time.monotonic() + REFERENCE_BUDGET_S
    hold_ns = backend.plan.hold_ns(time_once(0)[1])
    samples_ns: list[int] = []
    while len(samples_ns) < MIN_REFERENCE_SAMPLES or (
        len(samples_ns) < MAX_REFERENCE_SAMPLES and time.monotonic() < deadline
    ):
        samples_ns.append(time_once(hold_ns)[0])
    return statistics.median(samples_ns)


def _share(rate: float | None, ceiling: float | None) -> float:
    return rate / ceiling if rate and ceiling else 0
