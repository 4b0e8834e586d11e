"""Lays out the outcomes of edge cases for `bench` and `check`, as rows of JSON and as text."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from contests.case_text import case_text
from runner.edge_cases.listing import edge_cases_of
from runner.edge_cases.report import FAILURES, SEVERITY, EdgeReport, EdgeResult, failure_reason
from runner.options import lacked_options
from runner.result import pass_of
from runner.spec import Json, Problem


def edge_rows(kernel: str, library: str | None, report: EdgeReport) -> list[Json]:
    about = {"contract": report["problem"]["name"], "kernel": kernel, "library": library}
    about |= {"pass": pass_of(report), "dtype": report["dtype"]}
    return [_row(about, one) for one in report["edgeCases"]]


def edge_rows_of(
    kernel: str, library: str | None, problem: Problem, by_digest: Mapping[str, EdgeResult]
) -> list[Json]:
    """Do as `edge_rows` for results that may come from several reports."""
    about = {"contract": problem.name, "kernel": kernel, "library": library}
    about |= {"pass": problem.pass_name, "dtype": problem.benchmarks[0].args["dtype"]}
    return [_row(about, by_digest[edge.digest]) for edge in edge_cases_of(problem)]


def _row(about: Json, result: EdgeResult) -> Json:
    shown = ("name", "required", "outcome", "reason", "case", "passed")
    return about | {key: dict(result)[key] for key in shown}


def failure_among(edges: Iterable[Json]) -> Json | None:
    """Return the status and reason of a kernel that failed a required edge case."""
    failed = [row for row in edges if row["required"] and row["outcome"] in FAILURES]
    if worst := max(failed, key=lambda row: SEVERITY.index(row["outcome"]), default=None):
        reason = failure_reason(worst["name"], worst["reason"])
        return {"status": FAILURES[worst["outcome"]], "reason": reason}
    return None


def mark_failed_edge_cases(rows: list[Json], edges: list[Json]) -> None:
    """Give such a kernel's passed rows its failure. They keep their times."""
    for row in rows:
        if row["status"] == "passed":
            row |= failure_among(one for one in edges if one["kernel"] == row["kernel"]) or {}


def edge_lines(edges: list[Json], options: dict[str, Json]) -> Iterator[str]:
    """Give a library one line, and a kernel of the user's own the detail of each limit.

    `options` are each contract's, with their defaults.
    """
    if edges:
        yield from ("", "Edge cases:")
    for (kernel, dtype), group in groupby(edges, lambda row: (row["kernel"], row["dtype"])):
        tried = list(group)
        usual = options[tried[0]["contract"]]
        rows = [row for row in tried if not lacked_options(row, usual)]
        others = [row for row in rows if row["outcome"] != "right"]
        summary = f"  {kernel}, {dtype}: right on {len(rows) - len(others)} of {len(rows)}"
        if lacked := dict.fromkeys(name for row in tried for name in lacked_options(row, usual)):
            summary += f" (the others set options that it does not take: {', '.join(lacked)})"
        if tried[0]["library"]:
            yield summary + "".join(f", {_words(row)}" for row in others)
            continue
        yield summary
        if len(others) == len(rows) and len({row["reason"] for row in rows}) == 1:
            yield f"    All {rows[0]['outcome'].replace('_', ' ')}. {rows[0]['reason']}"
            continue
        for row in others:
            yield f"    {_words(row)}. {row['reason']}"
            if row["passed"]:
                case = case_text(row["case"], usual)
                yield from (f"      {line}" for line in (case, *row["passed"]))


def _words(row: Json) -> str:
    return f"{row['name']}{' (required)' * row['required']} {row['outcome'].replace('_', ' ')}"
