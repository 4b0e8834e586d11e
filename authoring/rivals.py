"""Ranks a kernel for a contract beside the libraries, on each case that was timed here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypedDict

from authoring.bench_report import ranked, result_row
from authoring.edge_report import edge_rows, mark_failed_edge_cases
from authoring.tables import aligned
from contests.bench import Entrant, try_edge_cases
from contests.case_text import case_text
from contests.contract import BASELINE_LIBRARY
from contests.runners import Runners
from evidence.ranking.policy import NOISY, is_too_noisy
from evidence.units import format_duration, plural
from kernelproof.client.api import Api
from kernelproof.client.errors import KernelproofError
from runner.result import Result, pass_of
from runner.spec import Json, Problem

TIME_KEYS = ("medianNs", "lowNs", "highNs")


class CaseStanding(TypedDict):
    """`size` counts the kernel too. It has no `rank` where its time is flagged or too noisy."""

    case: Json
    medianNs: float
    rank: int | None
    size: int
    tied: bool
    # The fastest of the others, and this kernel's time over that one's.
    rival: str | None
    rivalNs: float | None
    timeOverRival: float | None
    gainOverPytorch: float | None
    # Whether the others' times are a server's, or were measured just now.
    isFromServer: bool


def standing_by_case(
    result: Result,
    problem: Problem,
    adapters: Sequence[Entrant],
    api: Api | None,
    runners: Runners,
    on_step: Callable[[str], None],
) -> list[CaseStanding]:
    """Take the server's times for this device, and measure the adapters on any other case.

    With no server to ask, only PyTorch is measured, so that a check stays short.
    """
    cases, mode = [timed["args"] for timed in result["cases"]], result["protocol"]["mode"]
    served = [row for row in _served_rows(api, result) if row["case"] in cases] if api else []
    lacking = [case for case in cases if all(row["case"] != case for row in served)]
    wanted = [one for one in adapters if api or one.library == BASELINE_LIBRARY]
    rows, edges, device = [], [], result["device"]
    for runner, plan in runners.plan(problem, lacking, wanted, device).items():
        for entrant, report in try_edge_cases([plan], runner, device, on_step)[0] if api else []:
            edges += edge_rows(entrant.name, entrant.library, report)
        for entrant, results in plan.run(runner, device, [mode], on_step):
            if entrant is not plan.control:
                rows += [
                    result_row(problem.name, entrant.name, entrant.library, r) for r in results
                ]
    mark_failed_edge_cases(rows, edges)
    flags = [flag["code"] for flag in result["flags"] if flag["code"].upper() != NOISY]
    own = [
        _row("", None, timed["args"], mode, dict(timed))
        | {
            "flags": flags
            + [NOISY] * is_too_noisy(timed["medianNs"], timed["lowNs"], timed["highNs"])
        }
        for timed in result["cases"]
    ]
    others = [row for row in ranked([*own, *served, *rows], cases) if row["kernel"] and row["rank"]]
    return [
        _standing(row, [one for one in others if one["case"] == row["case"]], lacking)
        for row in own
    ]


def _served_rows(api: Api, result: Result) -> Iterator[Json]:
    """Yield the ranked times of the same contract, device and mode. A server may have none."""
    model, mode = result["device"]["name"], result["protocol"]["mode"]
    # The measurement is worth showing without them.
    with suppress(KernelproofError):
        setting = {"hardware": model, "mode": mode, "pass": pass_of(result["protocol"])}
        grid = api.get_json(Json, "contracts", result["problem"]["name"], **setting)
        if grid["signature"]["digest"] != result["problem"]["digest"]:
            return
        libraries = {k["slug"]: k["library"] and k["library"]["name"] for k in grid["kernels"]}
        for case in (one for sweep in grid["sweeps"] for one in sweep["cases"]):
            for cell in (one for one in case["results"] if one["rank"]):
                yield _row(cell["kernel"], libraries[cell["kernel"]], case["case"], mode, cell)


def _row(kernel: str, library: str | None, case: Json, mode: str, times: Json) -> Json:
    about = {"kernel": kernel, "library": library, "case": case, "mode": mode}
    return about | {key: times[key] for key in TIME_KEYS} | {"status": "passed", "flags": []}


def _standing(own: Json, others: list[Json], measured_here: list[Json]) -> CaseStanding:
    """`others` are fastest first."""
    time_ns, best = own["medianNs"], others[0] if others else None
    baseline = next((one for one in others if one["library"] == BASELINE_LIBRARY), None)
    return {
        "case": own["case"],
        "medianNs": time_ns,
        "rank": own["rank"],
        "size": len(others) + 1,
        "tied": own.get("isTied", False),
        "rival": best["kernel"] if best else None,
        "rivalNs": best["medianNs"] if best else None,
        "timeOverRival": round(time_ns / best["medianNs"], 3) if best else None,
        "gainOverPytorch": round(baseline["medianNs"] / time_ns, 3) if baseline else None,
        "isFromServer": own["case"] not in measured_here,
    }


def standing_lines(standings: list[CaseStanding], options: Json, *, has_server: bool) -> list[str]:
    if not (contested := [one for one in standings if one["rival"]]):
        return ["No rival has a time here. `submit` has a server measure them beside it."]
    headings = ("case", "rank", "over PyTorch", "fastest rival", "its time", "yours over it")
    wins = sum(one["rank"] == 1 for one in contested)
    served = sum(one["isFromServer"] for one in contested)
    origin = (
        f"Rivals' times: {served} from the server, {len(contested) - served} measured here."
        if has_server
        else "Only PyTorch ran beside it. `check --api` and `bench --kernel` add the libraries."
    )
    return [
        "",
        *aligned(
            headings, [_cells(one, options) for one in standings], [headings[2], *headings[4:]]
        ),
        f"It is fastest, or ties, on {wins} of {plural(len(contested), 'case')}. {origin}",
    ]


def _cells(one: CaseStanding, options: Json) -> tuple[str, ...]:
    gain = one["gainOverPytorch"]
    return (
        case_text(one["case"], options),
        f"{'=' if one['tied'] else '#'}{one['rank']} of {one['size']}"
        if one["rank"]
        else "no rank",
        "-" if gain is None else f"{gain:.2f}×",
        one["rival"] or "none has a rank",
        format_duration(one["rivalNs"]) if one["rivalNs"] else "-",
        f"{one['timeOverRival']:.2f}×" if one["timeOverRival"] else "-",
    )
