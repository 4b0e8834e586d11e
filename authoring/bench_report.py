"""Ranks the results of `bench`, and lays them out as rows of JSON and as tables."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

from authoring.edge_report import edge_rows_of, mark_failed_edge_cases
from contests.case_text import case_text
from contests.contract import BASELINE_LIBRARY
from contests.runners import Control
from contests.sweep import Contest
from evidence.ranking.policy import FAILED_EARLIER, RankEntry, rank_cohort
from evidence.units import format_duration, format_margin, format_peak_memory
from runner.dtypes import dtypes_label
from runner.result import WRONG_ANSWERS, Result, pass_of
from runner.spec import MODES, Json, Mode, Pass

COLUMNS = ("", "kernel", "time", "±", "over PyTorch", "of limit", "memory", "")
# PyTorch's times repeat within about 5% from one bench to the next.
CONTROL_TOLERANCE = 1.1


def contest_rows(parts: list[Contest], modes: Sequence[Mode]) -> tuple[list[Json], list[Json]]:
    """Return a row for each kernel, case and mode, fastest first, and one for each edge case.

    `parts` are of one contract, each from another environment.
    """
    each = [_unranked_rows(part, modes) for part in parts]
    rows, edges = [r for own, _ in each for r in own], [e for _, own in each for e in own]
    mark_failed_edge_cases(rows, edges)
    cases = [case.args for part in parts[:1] for case in part.plan.problem.benchmarks]
    return ranked(rows, cases), edges


def control_lines(controls: list[Control]) -> Iterator[str]:
    for one in controls:
        place = f"the environment {one['environment']}" if one["environment"] else "your Python"
        is_far = not 1 / CONTROL_TOLERANCE <= one["timeRatio"] <= CONTROL_TOLERANCE
        yield (
            f"Control: in {place}, {one['kernel']} took {one['timeRatio']:.2f} times as long as "
            "above." + " So ranks of the kernels from there are uncertain." * is_far
        )


def _unranked_rows(contest: Contest, modes: Sequence[Mode]) -> tuple[list[Json], list[Json]]:
    plan = contest.plan
    contract = contest.folder.contract.in_pass(plan.problem.pass_name)
    name, libraries = contract.name, {one.slug: one.library.name for one in contract.adapters}
    rows = [
        result_row(name, one.name, one.library, result) | {"isFromSaved": is_from_saved}
        for is_from_saved, results in ((True, contest.saved), (False, contest.measured))
        for one, result in results
    ]
    edges = [
        row
        for position, (one, problem) in enumerate(plan.edge_problems)
        for row in edge_rows_of(one.name, one.library, problem, contest.edge_results[position])
    ]
    for one in plan.absent:
        kernel = (name, one["kernel"], libraries[one["kernel"]])
        rows += absent_rows(*kernel, one["cases"], modes, one["reason"], contract.pass_name)
    return rows, edges


def absent_rows(
    contract: str,
    kernel: str,
    library: str | None,
    cases: list[Json],
    modes: Sequence[Mode],
    reason: str,
    pass_name: Pass,
) -> list[Json]:
    return [
        _row(contract, kernel, library, case, mode, "unsupported", reason) | {"pass": pass_name}
        for case in cases
        for mode in modes
    ]


def result_row(contract: str, kernel: str, library: str | None, result: Result) -> Json:
    case, mode = result["case"], result["protocol"]["mode"]
    reason = result["reason"] or " ".join(flag["reason"] for flag in result["flags"]) or None
    if result["failedCase"] not in (None, case):
        reason = f"On the test {case_text(result['failedCase'] or {})}: {reason}"
    row = _row(contract, kernel, library, case, mode, result["status"], reason)
    row["pass"] = pass_of(result["protocol"])
    row["flags"] = [flag["code"] for flag in result["flags"]]
    row["versions"] = result["software"].get("packages", {})
    row["compilers"] = result["software"].get("compilers", {})
    for timed in result["cases"]:
        row |= {key: dict(timed)[key] for key in ("medianNs", "lowNs", "highNs", "shareOfLimit")}
        row["peakBytes"] = timed.get("peakBytes")
    return row


def ranked(rows: list[Json], cases: list[Json]) -> list[Json]:
    """Give each row its rank and its gain, by the same rules as the catalog's."""

    def cohort_of(row: Json) -> tuple[int, int]:
        return cases.index(row["case"]), MODES.index(row["mode"])

    _flag_wrong_kernels(rows)
    ordered = []
    for _, group in groupby(sorted(rows, key=cohort_of), key=cohort_of):
        cohort = sorted(group, key=lambda row: row["medianNs"] or float("inf"))
        places = rank_cohort([_entry(n, row) for n, row in enumerate(cohort)], is_upstream=False)
        for position, row in enumerate(cohort):
            row["rank"] = places[position].rank
        counted = [row for row in cohort if row["rank"]]
        baselines_ns = [row["medianNs"] for row in counted if row["library"] == BASELINE_LIBRARY]
        for row in counted:
            row["isTied"] = sum(other["rank"] == row["rank"] for other in counted) > 1
            if baselines_ns:
                row["gainOverPytorch"] = round(min(baselines_ns) / row["medianNs"], 3)
        ordered += [*counted, *(row for row in cohort if not row["rank"])]
    return ordered


def _flag_wrong_kernels(rows: list[Json]) -> None:
    wrong = {row["kernel"]: row for row in rows if row["status"] in WRONG_ANSWERS}
    for row in rows:
        if row["status"] == "passed" and (failed := wrong.get(row["kernel"])):
            row["flags"] = [*row["flags"], FAILED_EARLIER.lower()]
            where = f"{case_text(failed['case'])} in {failed['mode']} mode"
            row["reason"] = f"It gave a wrong answer on {where}."


def table_lines(
    rows: list[Json], input_dtypes: dict[str, list[str]], options: dict[str, Json]
) -> Iterator[str]:
    """A table for each case and mode. Kernels that cannot run here are listed once, at the end."""
    shown = [row for row in rows if row["status"] != "unsupported"]
    widths = [max(map(len, column)) for column in zip(COLUMNS, *map(_cells, shown), strict=True)]
    for title, cohort in groupby(shown, key=lambda row: _title(row, input_dtypes, options)):
        yield from ("", title)
        for rank, kernel, *figures, note in (COLUMNS, *map(_cells, cohort)):
            numbers = (f"{text:>{width}}" for text, width in zip(figures, widths[2:], strict=False))
            yield "  ".join([f"{rank:>4}", f"{kernel:{widths[1]}}", *numbers, note]).rstrip()
    unsupported = (row for row in rows if row["status"] == "unsupported")
    if absent := dict.fromkeys(f"  {row['kernel']}: {row['reason']}" for row in unsupported):
        yield from ("", "Not measured:", *absent)


def _row(
    contract: str,
    kernel: str,
    library: str | None,
    case: Json,
    mode: Mode,
    status: str,
    reason: str | None,
) -> Json:
    return {
        "contract": contract,
        "kernel": kernel,
        "library": library,
        "case": case,
        "mode": mode,
        "status": status,
        "reason": reason,
        "flags": [],
        "versions": {},
        "compilers": {},
        **dict.fromkeys(("medianNs", "lowNs", "highNs", "shareOfLimit", "gainOverPytorch", "rank")),
        "peakBytes": None,
        "isTied": False,
        "isFromSaved": False,
    }


def _entry(position: int, row: Json) -> RankEntry:
    times_ns = {"value": row["medianNs"], "low": row["lowNs"], "high": row["highNs"]}
    return RankEntry(
        position,
        position,
        row["status"],
        observed_at=datetime.min,
        flag_codes=row["flags"],
        **times_ns,
    )


def _title(row: Json, input_dtypes: dict[str, list[str]], options: dict[str, Json]) -> str:
    """Write the case as `--case` takes it, and then any formats that its dtype does not tell."""
    dtype = row["case"]["dtype"]
    formats = dtypes_label(dtype, input_dtypes[row["contract"]])
    case = case_text(row["case"], options[row["contract"]]) + f" ({formats})" * (formats != dtype)
    training = ", training" * (row["pass"] == "training")
    return f"{row['contract']} {case}{training}, {row['mode']}"


def _cells(row: Json) -> tuple[str, ...]:
    saved = "(saved) " * row["isFromSaved"]
    if row["medianNs"] is None:
        return "", row["kernel"], "", "", "", "", "", f"{saved}{row['status']}: {row['reason']}"
    verdict = "not ranked" if row["status"] == "passed" else row["status"]
    gain, share = row["gainOverPytorch"], row["shareOfLimit"]
    return (
        f"{'=' * row['isTied']}{row['rank']}" if row["rank"] else "",
        row["kernel"],
        format_duration(row["medianNs"]),
        format_margin(row["lowNs"], row["highNs"], row["medianNs"]),
        "-" if gain is None else f"{gain:.2f}×",
        "-" if share is None else f"{share:.0%}",
        "-" if row["peakBytes"] is None else format_peak_memory(row["peakBytes"]),
        saved if row["rank"] else f"{saved}{verdict}: {row['reason']}",
    )
