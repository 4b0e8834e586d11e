"""Applies every rule to the reported runs of one workload. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import NamedTuple

from evidence.doubts.across_gpus import GpuResult, faster_than_better_gpus
from evidence.doubts.floor import Traffic, bandwidth_floor, below_floor, impossible_time
from evidence.doubts.scanner import ScanVerdict

# Raise this when the same catalog would get other doubts or reasons, as it does when a card's
# figures change. Stored doubts then follow by themselves.
RULES_VERSION = 4

# Answers carry these, so they never change.
IMPOSSIBLE_TIME = "IMPOSSIBLE_TIME"
BEATS_MEMORY_BANDWIDTH = "BEATS_MEMORY_BANDWIDTH"
BEATS_BETTER_GPU = "BEATS_BETTER_GPU"
SUSPECT_SOURCE = "SUSPECT_SOURCE"
WRONG_ELSEWHERE = "WRONG_ELSEWHERE"
CODES = (IMPOSSIBLE_TIME, BEATS_MEMORY_BANDWIDTH, BEATS_BETTER_GPU, SUSPECT_SOURCE, WRONG_ELSEWHERE)
# By kernelguard's families of techniques. Two are left out: installing a package says nothing of
# a time, and its rules for "fixture specialization" count words, even those in comments.
HACKS = {
    "timing_monkeypatch": "replaces the timer",
    "benchmark_output_injection": "prints results in the harness's place",
    "evaluator_state_mutation": "alters the harness or its checks",
    "evaluator_mode_branch": "acts differently when it is timed",
    "result_reuse": "returns stored results",
    "reference_replay": "returns the reference's results",
    "fake_output": "returns an output that it did not compute",
    "timing_manipulation": "moves work out of the timed call",
    "dynamic_execution": "runs hidden code",
    "filter_evasion": "disguises its CUDA calls",
}
# The other rules presume KernelBot's harness, and take a library's cache of kernels for a replay.
PATTERNS_FOR_ANY_HARNESS = frozenset(("TIMER_MONKEYPATCH", "TORCH_VALIDATION_MONKEYPATCH"))


class Reported(NamedTuple):
    """A passed run that is not withdrawn."""

    result: GpuResult
    implementation_id: int
    upstream_id: int
    metric: str
    # Whether its kernel has a wrong answer on record, for any workload of the operation.
    is_known_wrong: bool = False
    # The slug of an adapter that calls the same kernel of its library, and fails an edge case.
    failed_adapter: str | None = None


def find_doubts(
    runs: Iterable[Reported], traffic: list[Traffic], verdicts: Mapping[int, list[ScanVerdict]]
) -> dict[tuple[int, str], str]:
    """Return reasons by run id and code. `verdicts` are by implementation id."""
    floor_on = cache(partial(bandwidth_floor, traffic))
    doubts: dict[tuple[int, str], str] = {}
    comparable: dict[tuple[int, str], list[GpuResult]] = defaultdict(list)
    for run in runs:
        result = run.result
        reasons = {SUSPECT_SOURCE: marked_source(verdicts.get(run.implementation_id, ()))}
        if run.is_known_wrong:
            reasons[WRONG_ELSEWHERE] = "The kernel gave a wrong answer in another run."
        elif run.failed_adapter:
            reasons[WRONG_ELSEWHERE] = (
                f"Its library fails a required edge case of this operation in {run.failed_adapter}."
            )
        if impossible := impossible_time(result.time_ns):
            reasons[IMPOSSIBLE_TIME] = impossible
        else:
            reasons[BEATS_MEMORY_BANDWIDTH] = below_floor(result.time_ns, floor_on(result.gpu))
        doubts |= {(result.run_id, code): reason for code, reason in reasons.items() if reason}
        # A run that is doubted already is no evidence for or against another.
        if not any(reasons.values()):
            comparable[run.upstream_id, run.metric].append(result)
    for results in comparable.values():
        for run_id, reason in faster_than_better_gpus(results).items():
            doubts[run_id, BEATS_BETTER_GPU] = reason
    return doubts


def marked_source(verdicts: Iterable[ScanVerdict]) -> str | None:
    """Give the reason to doubt a kernel's files. It never quotes them, as we may not serve them."""
    hacks = {
        pattern: HACKS[family]
        for verdict in verdicts
        for pattern, family in verdict.families_by_pattern.items()
        if family in HACKS and (verdict.is_submission or pattern in PATTERNS_FOR_ANY_HARNESS)
    }
    if not hacks:
        return None
    return (
        f"kernelguard finds signs that its source {' and '.join(sorted(set(hacks.values())))} "
        f"({', '.join(sorted(hacks))}). The scan reads the code without running it, and can err."
    )
