"""How much to sample, and what the samples say. Pure functions."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from runner.result import PROTOCOL_VERSION, CaseResult, Score
from runner.spec import RankingBy

T = TypeVar("T")

# Student's t at 97.5%, by the number of processes.
T_BY_COUNT = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36}
SHORT_KERNEL_NS = 50_000
# No interval is narrower than the GPU's timestamp tick, or than the drift between jobs.
MIN_HALF_WIDTH_NS = 32
MIN_HALF_WIDTH = 0.001
MIN_ERROR_NS = 8
# A run whose interval reaches further than this share of its value, to each side, is inconclusive.
MAX_HALF_WIDTH = 0.25


@dataclass(frozen=True)
class SamplingPlan:
    min_processes: int = 5
    max_processes: int = 8
    # For one case in one process.
    min_samples: int = 8
    max_samples: int = 100
    min_budget_s: float = 0.15
    # Shared, in each process, among the cases that make up the score.
    scored_budget_s: float = 0.4
    # A call without a hold follows every few timed ones, and gives the caller's wait.
    samples_per_wait: int = 16
    # The relative half-width at which an interval is tight enough.
    short_half_width: float = 0.03
    long_half_width: float = 0.006
    max_hold_ns: int = 5_000_000
    # The standard error, as a share of its time, at which one process has sampled enough.
    relative_error: float = 0.0006
    # In the eager and graph modes, a sample is one loop over this many calls at most.
    max_loop_calls: int = 24
    eager_samples: int = 3
    graph_samples: int = 2
    # Among rivals, a further process has to import its library while all the others wait.
    max_rival_processes: int = 3

    def for_rivals(self) -> "SamplingPlan":
        """Return the shorter plan by which each of many kernels and cases is sampled."""
        return replace(
            self,
            min_processes=3,
            max_processes=self.max_rival_processes,
            short_half_width=0.2,
            long_half_width=0.2,
            min_samples=min(self.min_samples, 5),
            max_samples=16,
            min_budget_s=0.03,
            scored_budget_s=0,
            relative_error=max(self.relative_error, 0.003),
        )

    def for_one_process(self) -> "SamplingPlan":
        """Return the plan of a job that needs no more than a rough time."""
        return replace(self.for_rivals(), min_processes=1, max_processes=1)

    def hold_ns(self, host_ns: int) -> int:
        """A hold long enough for the host to queue a call that takes it `host_ns`."""
        return min(3 * host_ns + 100_000, self.max_hold_ns)

    def target(self, time_ns: float) -> float:
        return self.short_half_width if time_ns < SHORT_KERNEL_NS else self.long_half_width

    def budget_s(self, *, is_scored: bool, scored_cases: int) -> float:
        return max(self.min_budget_s, is_scored * self.scored_budget_s / scored_cases)

    def has_enough_samples(self, samples_ns: Sequence[int], *, is_out_of_time: bool) -> bool:
        count = len(samples_ns)
        if count < self.min_samples:
            return False
        if count >= self.max_samples or is_out_of_time:
            return True
        low, median, high = statistics.quantiles(samples_ns, n=4)
        # The standard error of an interquartile mean, estimated from the quartiles.
        error_ns = 0.81 * max(high - low, MIN_HALF_WIDTH_NS) / math.sqrt(count)
        return error_ns <= max(median * self.relative_error, MIN_ERROR_NS)

    def has_enough_processes(self, samples_ns: Sequence[Sequence[int]], *, is_scored: bool) -> bool:
        if len(samples_ns) < self.min_processes:
            return False
        if not is_scored or len(samples_ns) >= self.max_processes:
            return True
        score = summarise(samples_ns)
        half_width_ns = (score["highNs"] - score["lowNs"]) / 2
        target_ns = max(score["valueNs"] * self.target(score["valueNs"]), 2 * MIN_HALF_WIDTH_NS)
        return half_width_ns <= target_ns


def in_order_of_round(cases: list[T], number: int) -> list[T]:
    """Start at the first case, then at the last, then in the middle.

    Some tuners choose on the first size that they meet, and a user's first size may be any.
    """
    middle = len(cases) // 2
    return [cases, cases[::-1], cases[middle:] + cases[:middle]][(number - 1) % 3]


def interquartile_mean(samples_ns: Sequence[float]) -> float:
    """Return the mean of the middle half of the samples."""
    # It ignores outliers as a median does, but scatters less and is not held to the timer's ticks.
    dropped = (len(samples_ns) + 1) // 4
    return statistics.fmean(sorted(samples_ns)[dropped : len(samples_ns) - dropped])


def summarise(samples_ns: Sequence[Sequence[int]], version: int = PROTOCOL_VERSION) -> Score:
    """Return the mean of the processes' times, in a 95% interval that also covers them.

    Calls in one process share their compiled code, so a process, not a call, is the independent
    observation. Protocol 1 took each process's median, and let an interval reach zero.
    """
    middle = statistics.median if version == 1 else interquartile_mean
    times_ns = [middle(samples) for samples in samples_ns]
    count = len(times_ns)
    # Further processes run only when the first disagree, and then outvote the odd ones.
    dropped = 0 if version == 1 else max(0, count // 2 - 2)
    kept_ns = sorted(times_ns)[dropped : count - dropped]
    value = statistics.fmean(kept_ns)
    # The standard error of a trimmed mean, after Tukey and McLaughlin.
    clipped_ns = [min(max(time_ns, kept_ns[0]), kept_ns[-1]) for time_ns in times_ns]
    error = statistics.stdev(clipped_ns) / math.sqrt(count) * (count / len(kept_ns))
    t = T_BY_COUNT[min(len(kept_ns), max(T_BY_COUNT))]
    half_width = max(t * error, MIN_HALF_WIDTH_NS, MIN_HALF_WIDTH * value)
    least_ns = 0 if version == 1 else min(map(min, samples_ns)) - MIN_HALF_WIDTH_NS
    return Score(
        valueNs=round(value, 1),
        lowNs=round(max(0.0, least_ns, min(value - half_width, *kept_ns)), 1),
        highNs=round(max(value + half_width, *kept_ns), 1),
    )


def combine_times(times_ns: Sequence[float], ranking_by: RankingBy) -> float:
    if ranking_by == "last":
        return times_ns[-1]
    if ranking_by == "mean":
        return round(statistics.fmean(times_ns), 1)
    return round(statistics.geometric_mean(times_ns), 1) if all(times_ns) else 0.0


def suite_score(cases: Sequence[CaseResult], ranking_by: RankingBy) -> Score:
    """The problem's own formula, applied to the medians and to both ends of their intervals."""
    return Score(
        valueNs=combine_times([case["medianNs"] for case in cases], ranking_by),
        lowNs=combine_times([case["lowNs"] for case in cases], ranking_by),
        highNs=combine_times([case["highNs"] for case in cases], ranking_by),
    )
