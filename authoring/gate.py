"""Measures a kernel in turns with an earlier one, and decides whether it became slower.

A case's change is the geometric mean of the ratios in pairs of processes, with Student's 95%
interval. A job gives three pairs, and the pairs of repeated jobs are pooled.
"""

import json
import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypedDict

from authoring.baseline import read_baseline
from authoring.cases import cases_for, in_pass
from authoring.checking import edge_rows_of, problem_of
from authoring.edge_report import failure_among
from authoring.reports import failure_message
from contests.bench import Entrant
from contests.case_text import read_case
from contests.folders import is_contract_folder, read_folder, shipped_libraries
from evidence.measuring.measure_jobs import local_device, make_runner
from kernelproof.client.api import Api
from mirror.readers import kernel_folder as folders
from runner.errors import InputError
from runner.result import Result
from runner.sampling import T_BY_COUNT, interquartile_mean
from runner.spec import Json, Mode, Pass, Problem, Rival

DEFAULT_LIMIT_PCT = 3.0
# A case that is too noisy to tell is measured this many times at most.
MAX_JOBS = 5

Outcome = Literal["failed", "regressed", "too_noisy", "no_baseline", "within_limit", "improved"]
PASSING: tuple[Outcome, ...] = ("within_limit", "improved")
# One job's results for a case: the baseline's, and then the kernel's.
Pair = tuple[Result, Result]


class PercentChange(TypedDict):
    """A percentage of the baseline's time, in its 95% interval. Positive is slower."""

    pct: float
    lowPct: float
    highPct: float


class ComparedCase(TypedDict):
    case: Json
    outcome: Outcome
    reason: str | None
    baselineNs: float | None
    timeNs: float | None
    change: PercentChange | None


class GateComparison(TypedDict):
    passed: bool
    baseline: str
    device: str
    mode: Mode
    maxRegressionPct: float
    cases: list[ComparedCase]


def parse_limit_pct(text: str) -> float:
    number = text.strip().removesuffix("%")
    # Without the sign, 0.03 could mean 3%.
    if number == text.strip() or not number.replace(".", "", 1).isdecimal() or len(number) > 12:
        raise InputError(f"--max-regression takes a percentage such as 3%, not {text!r}.")
    return float(number)


def compare_folder(
    path: Path,
    baseline: str,
    limit_pct: float,
    *,
    device_kind: str,
    mode: Mode,
    cases: list[str] | None,
    api_url: str | None,
    on_step: Callable[[str], None],
    pass_name: Pass = "forward",
) -> GateComparison:
    """Both kernels are judged by the problem that the folder has now."""
    adapter = None
    if is_contract_folder(path) or path.match("adapters/*.py"):
        path, adapter, problem = _read_adapter(path, cases or [], pass_name)
        kernel, whole = adapter.kernel, problem
    else:
        folder = folders.read_folder(path)
        with nullcontext() if api_url is None else Api(api_url) as api:
            whole = in_pass(problem_of(folder, api), pass_name, api)
            kernel = folder.kernel
            problem = cases_for(kernel, whole, cases, api, device_kind)
    pairs: dict[tuple[str, int], list[Pair]] = {}
    compared: dict[tuple[str, int], ComparedCase] = {}
    with read_baseline(path, baseline, adapter) as earlier, closing(make_runner()) as runner:
        rivals = [Rival("the baseline", earlier), Rival("the kernel", kernel)]
        device = local_device(runner, device_kind)
        for job in range(MAX_JOBS):
            if job:
                on_step(f"Too noisy to tell: measuring again ({job + 1} of {MAX_JOBS})")
            results = runner.bench(rivals, problem, device, [mode], on_step)
            # A trace may have several cases with the same arguments.
            seen: Counter[str] = Counter()
            for before, after in zip(*results, strict=True):
                seen[args := _text(after["case"])] += 1
                key = (args, seen[args])
                if key not in compared or compared[key]["outcome"] == "too_noisy":
                    pairs.setdefault(key, []).append((before, after))
                    compared[key] = compare_case(pairs[key], limit_pct)
            noisy = {args for (args, _), one in compared.items() if one["outcome"] == "too_noisy"}
            if not noisy:
                break
            again = [case for case in problem.benchmarks if _text(case.args) in noisy]
            problem = replace(problem, benchmarks=again)
        if problem.format == "contract":
            entrant = adapter or Entrant("", kernel)
            both = [replace(entrant, kernel=one.kernel, is_fixed=False) for one in rivals]
            passed = [one["case"] for one in compared.values() if one["outcome"] != "failed"]
            old, new = edge_rows_of(both, whole, passed, runner, device, on_step)
            # A fault that the baseline has too is no regression.
            known = {row["name"] for row in old if failure_among([row])}
            if failure := failure_among(row for row in new if row["name"] not in known):
                for one in compared.values():
                    one |= {"outcome": "failed", "reason": failure["reason"]}
    return GateComparison(
        passed=bool(compared) and all(one["outcome"] in PASSING for one in compared.values()),
        baseline=baseline,
        device=device["name"],
        mode=mode,
        maxRegressionPct=limit_pct,
        cases=list(compared.values()),
    )


def _read_adapter(path: Path, cases: list[str], pass_name: Pass) -> tuple[Path, Entrant, Problem]:
    """Read an adapter's file, or a folder's one adapter whose library is not ours.

    Return the folder, the adapter, and the problem with the cases that it supports.
    """
    place = path if path.is_dir() else path.parent.parent
    folder = read_folder(place).in_pass(pass_name)
    files = {place / one.adapter.path: one for one in folder.own_entrants if one.adapter}
    named = [file for file in files if file == path]
    if path == place:
        named = [file for file, one in files.items() if one.library not in shipped_libraries()]
    if len(named) != 1:
        listed = ", ".join(map(str, files)) or "none"
        raise InputError(f"Name one adapter's file. There are: {listed}.")
    adapter, problem = files[named[0]], folder.problem_for(map(read_case, cases))
    timed, tests = (
        [case for case in some if adapter.rival.supports(case.args)]
        for some in (problem.benchmarks, problem.tests)
    )
    if not timed:
        raise InputError(f"{named[0]} supports none of the cases.")
    return place, adapter, replace(problem, benchmarks=timed, tests=tests)


def _text(args: Json) -> str:
    return json.dumps(args, sort_keys=True)


def compare_case(pairs: Sequence[Pair], limit_pct: float) -> ComparedCase:
    """Pool the jobs that measured one case. Flagged jobs count only if there is no other."""
    before, after = pairs[-1]
    pooled = [pair for pair in pairs if not any(result["flags"] for result in pair)] or pairs
    change, reason = None, None
    outcome: Outcome
    if after["status"] != "passed":
        outcome, reason = "failed", failure_message(after)
    elif before["status"] != "passed":
        outcome, reason = "no_baseline", failure_message(before)
    else:
        before_ns, after_ns = [], []
        for before, after in pooled:
            old_ns, new_ns = before["cases"][0]["samplesNs"], after["cases"][0]["samplesNs"]
            # One side may have had further processes, which took no turns with the other's.
            before_ns += old_ns[: len(new_ns)]
            after_ns += new_ns[: len(old_ns)]
        change = change_between(before_ns, after_ns)
        outcome = outcome_of(change, limit_pct)
        flags = [flag for pair in pooled for result in pair for flag in result["flags"]]
        reason = " ".join({flag["code"]: flag["reason"] for flag in flags}.values()) or None
        # The interval covers noise, but not a time that was disturbed or cannot be true.
        is_clear_gain = outcome == "improved" and all(flag["code"] == "noisy" for flag in flags)
        if flags and outcome != "regressed" and not is_clear_gain:
            outcome = "too_noisy"
    return ComparedCase(
        case=after["case"],
        outcome=outcome,
        reason=reason,
        baselineNs=_mean_ns([old for old, _ in pooled] if change else [before]),
        timeNs=_mean_ns([new for _, new in pooled] if change else [after]),
        change=change,
    )


def _mean_ns(results: list[Result]) -> float | None:
    times_ns = [one["cases"][0]["medianNs"] for one in results if one["status"] == "passed"]
    return round(statistics.fmean(times_ns), 1) if times_ns else None


def change_between(before_ns: list[list[int]], after_ns: list[list[int]]) -> PercentChange:
    """Pair the processes that took turns, so that a drift of the device cancels."""
    logs = [
        math.log(max(1, interquartile_mean(after)) / max(1, interquartile_mean(before)))
        for before, after in zip(before_ns, after_ns, strict=True)
    ]
    mean = statistics.fmean(logs)
    t = T_BY_COUNT[min(len(logs), max(T_BY_COUNT))]
    half_width = t * statistics.stdev(logs) / math.sqrt(len(logs))
    pct, low, high = (round(100 * math.expm1(mean + s * half_width), 2) for s in (0, -1, 1))
    return PercentChange(pct=pct, lowPct=low, highPct=high)


def outcome_of(change: PercentChange, limit_pct: float) -> Outcome:
    if change["pct"] > limit_pct and change["lowPct"] > 0:
        return "regressed"
    if change["highPct"] > limit_pct:
        return "too_noisy"
    return "improved" if change["highPct"] < 0 else "within_limit"
