"""Formats a result or a library's checklists for the terminal."""

from collections.abc import Iterator
from itertools import compress

from authoring.diagnosis_report import diagnosis_lines
from authoring.tables import aligned
from evidence.ranking.policy import is_too_noisy
from evidence.units import format_duration, format_margin, format_peak_memory, plural
from runner.result import Result, pass_of
from runner.spec import Json, case_label
from runner.trial import Trial

LABELS = {"done": "done", "missing": "MISSING", "not_applicable": "n/a", "unknown": "unknown"}
SCORES = {"last": "the last case", "geom": "geometric mean", "mean": "mean"}


def failure_message(result: Result | Trial) -> str:
    where = f" at {case_label(result['failedCase'])}" if result["failedCase"] else ""
    return f"{result['status']}{where}: {result['reason']}"


def is_inconclusive(result: Result) -> bool:
    """Say whether it passed with times too noisy to rank, as a server would decide."""
    if (score := result["score"]) is None:
        return False
    is_flagged = any(flag["code"] == "noisy" for flag in result["flags"])
    return is_flagged or is_too_noisy(score["valueNs"], score["lowNs"], score["highNs"])


def result_lines(result: Result, *, is_contracts: bool = False) -> list[str]:
    """A contract has no score, and its reference is written to be exact and not to be fast."""
    status = "passed but inconclusive" if is_inconclusive(result) else result["status"]
    lines = [f"{status} on {result['device']['name']}, in {result['wallSeconds']:.1f} s"]
    if (score := result["score"]) is None:
        return lines + _failure_lines(result)
    labels = [case_label(case["args"]) for case in result["cases"]]
    width = max(len("case"), *map(len, labels))
    columns = ("time", "±", "eager", "GB/s", "TFLOP/s", "of limit", "speed-up", "memory")
    shown = [column != "speed-up" or not is_contracts for column in columns]
    lines.append(
        f"{'case':{width}}" + "".join(f"{column:>13}" for column in compress(columns, shown))
    )
    for label, case in zip(labels, result["cases"], strict=True):
        cells = (
            format_duration(case["medianNs"]),
            format_margin(case["lowNs"], case["highNs"], case["medianNs"]),
            format_duration(eager_ns) if (eager_ns := case.get("eagerNs")) else "-",
            _optional(case["gbPerSecond"], ",.1f"),
            _optional(case["tflopsPerSecond"], ",.2f"),
            _optional(case["shareOfLimit"], ".0%"),
            f"{case['speedup']:.2f}×",
            "-" if (peak := case.get("peakBytes")) is None else format_peak_memory(peak),
        )
        lines.append(f"{label:{width}}" + "".join(f"{cell:>13}" for cell in compress(cells, shown)))
    scored = (
        f"Score ({SCORES[result['problem']['rankingBy']]}): {format_duration(score['valueNs'])}. "
        f"Precision: {result['protocol']['precision']}. "
    )
    mode = f"Mode: {result['protocol'].get('mode', 'device')}."
    training = " Forward and backward." * (pass_of(result["protocol"]) == "training")
    lines.append(scored * (not is_contracts) + mode + training)
    witness = result.get("witness")
    if witness and not witness["witnessed"] and result["device"]["kind"] != "cpu":
        lines.append(f"Not witnessed: {witness['reason']}")
    lines += [f"Not rankable: {flag['reason']}" for flag in result["flags"]]
    if is_inconclusive(result):
        lines.append("Its answers are right, but its times vary too much. Measure it again.")
    return lines


def trial_lines(trial: Trial) -> list[str]:
    head = f"{trial['status']} on {trial['device']['name']}, in {trial['wallSeconds']:.1f} s"
    if trial["status"] != "passed":
        return [head, *_failure_lines(trial)]
    lines = [f"{head}: {plural(trial['testCount'], 'test')}" if trial["testCount"] else head]
    rows = [(case_label(t["args"]), format_duration(t["roughNs"])) for t in trial["roughTimes"]]
    if rows:
        lines += aligned(("case", "rough time"), rows, ["rough time"])
        lines.append("These come from one process, and are never ranked. Drop --quick to measure.")
    return lines


def _failure_lines(failed: Result | Trial) -> list[str]:
    log = [failed["log"].rstrip()] if failed["log"] else []
    diagnosis = failed.get("diagnosis")
    return [*log, *(["", *diagnosis_lines(diagnosis)] if diagnosis else [])]


def operator_lines(report: Json) -> Iterator[str]:
    """Format the checklists of `check CHECKOUT --op NAME`."""
    for number, kernel in enumerate(report["kernels"]):
        yield "\n" * bool(number) + f"{report['library']}: {kernel['name']}"
        for step in kernel["checklist"]:
            place = f": {step['file']}" if step["file"] else ""
            yield f"  {LABELS[step['state']]:9}{step['title']}{place}"
            yield f"  {'':9}  {step['note']}"
    for skip in report["unread"]:
        yield f"Not read: {skip['origin']}: {skip['reason']}"


def _optional(number: float | None, style: str) -> str:
    return "-" if number is None else format(number, style)
