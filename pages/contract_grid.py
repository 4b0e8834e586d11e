"""Lays out a contract's dossier as a grid of cases by kernels, with a chart for each sweep."""

import re
from bisect import bisect_left
from itertools import groupby

from api.common.schema import FailedRun
from api.contracts.schema import CaseSweep, ContractDossier, GridCell, GridKernel, MeasuredCase
from contests.case_text import case_text
from evidence.recommending import UNPROVEN
from pages.charts.plots import rivals_plot
from pages.edge_cases import is_failure, limits_of, matrix_of
from runner.spec import Json

# A cell's tint deepens as its time passes each of these multiples of the fastest.
TINT_RATIOS = (1.1, 1.5, 2.5, 5)
# Any other value of an axis can be typed.
MAX_OFFERED_VALUES = 40
# How the runner says that a call blocks the host.
WAITING_REASON = "It waits for the GPU"
# What fits in a cell.
SHORT_STATUSES = {
    **dict.fromkeys(("incorrect_numerical", "incorrect_shape", "incorrect_dtype"), "wrong"),
    **dict.fromkeys(("runtime_error", "compile_error"), "error"),
    "illegal_address": "crashed",
    "not_capturable": "no capture",
}


def grid_of(contract: ContractDossier, defaults: Json, wanted: Json) -> Json:
    """`wanted` holds the values that the reader has narrowed the cases to."""
    kernels = contract["kernels"]
    headings = _headings([kernel for kernel in kernels if kernel["versions"]])
    lines = headings["lines"]
    names = {line["kernel"]["slug"]: line["name"] for line in lines}
    limits = {kernel["slug"]: limits_of(contract, kernel["slug"]) for kernel in kernels}
    tried = _headings([kernel for kernel in kernels if kernel["edgeCasePackages"]])
    for line in (*lines, *tried["lines"]):
        line["limits"] = limits[line["kernel"]["slug"]]
        line["broken"] = [*filter(is_failure, line["limits"])]
    sweeps = [_sweep(sweep, lines, names) for sweep in contract["sweeps"]]
    return {
        **headings,
        "matrix": {**tried, "rows": matrix_of(contract, tried["lines"])},
        "unproven": [line for line in lines if not (line["kernel"]["proven"] or line["broken"])],
        "cards": [{**kernel, "limits": limits[kernel["slug"]]} for kernel in kernels],
        "axes": [
            {**axis, "value": contract["defaultCases"][0][axis["name"]]}
            for axis in contract["signature"]["axes"]
        ],
        "defaults": defaults,
        "filters": _filters(contract["axisValues"], wanted),
        "sweeps": sweeps,
        "plotted": [sweep for sweep in sweeps if sweep["plot"]],
        "failures": _failures(contract, names),
        "detours": sorted({row["pytorchDetour"] for one in sweeps for row in one["rows"]} - {None}),
        "has_waiting": any(map(blocks_the_host, _outcomes(contract))),
        "levels": sorted({one["evidence"] for one in _outcomes(contract) if one["rank"]}),
        "has_picks": any(kernel["recommendations"] for kernel in contract["kernels"]),
        "has_others": any(not kernel["recommendations"] for kernel in contract["kernels"]),
        "unmeasured": [kernel for kernel in contract["kernels"] if not kernel["versions"]],
    }


def _filters(values: dict[str, list[str | int]], wanted: Json) -> list[Json]:
    """Offer each value that would narrow the cases, and each chosen one for taking back."""

    def offer(name: str, value: str | int) -> Json:
        others = {key: one for key, one in wanted.items() if key != name}
        case = case_text(others if name in wanted else {**others, name: value})
        return {"value": value, "is_chosen": name in wanted, "case": case or None}

    offered = values | {name: [value] for name, value in wanted.items()}
    return [
        {"name": name, "offers": [offer(name, value) for value in own[:MAX_OFFERED_VALUES]]}
        for name, own in offered.items()
        if len(own) > 1 or name in wanted
    ]


def _headings(kernels: list[GridKernel]) -> Json:
    """Return a table's columns as `lines`, and their groups as `libraries`."""
    order = list(dict.fromkeys(map(_library_title, kernels)))
    columns = sorted(kernels, key=lambda kernel: order.index(_library_title(kernel)))
    libraries = [list(group) for _, group in groupby(columns, key=_library_title)]
    return {
        "libraries": [
            {"title": _library_title(own[0]), "style": style_of(own[0]), "kernels": own}
            for own in libraries
        ],
        "lines": [
            _line(kernel, position, own) for own in libraries for position, kernel in enumerate(own)
        ],
    }


def style_of(kernel: GridKernel) -> str:
    """Return the CSS classes that give a library the same colour on every page."""
    return f"library library-{kernel['library']['name']}" if kernel["library"] else "library"


def _library_title(kernel: GridKernel) -> str:
    return kernel["library"]["title"] if kernel["library"] else "Submitted"


def _line(kernel: GridKernel, position: int, siblings: list[GridKernel]) -> Json:
    """Name and style a kernel's column and line. A library's only adapter takes its name."""
    title = _library_title(kernel)
    # A name may start with its library's title, or with the first word or the initials of that.
    parts = title.split(" ")
    initials = "".join(part[:1] for part in parts) if parts[1:] else title
    openings = "|".join(map(re.escape, (title, parts[0], initials)))
    said = re.match(rf"({openings})(,|'s)? ", kernel["name"])
    heading = kernel["name"][said.end() if said else 0 :]
    is_alone = len(siblings) == 1 and kernel["library"] is not None
    name = title if is_alone else kernel["name"] if said else f"{title} {heading}"
    # A phone cuts names short, so a variant of a sibling's function says only how it differs.
    stem, _, variant = kernel["name"].partition(", ")
    is_variant = variant and sum(one["name"].startswith(stem) for one in siblings) > 1
    return {
        "kernel": kernel,
        "style": f"{style_of(kernel)} dashes-{position}",
        "name": name,
        "label": f"{title}, {variant}" if is_variant else name,
        "heading": heading,
    }


def _sweep(sweep: CaseSweep, lines: list[Json], names: Json) -> Json:
    rows = [
        {
            **case,
            "size": case["case"][sweep["axis"]],
            "pick_name": case["recommended"] and names[case["recommended"]["kernel"]],
            "pick_gain": _gain_of_pick(case),
            "is_fastest_unproven": case["recommended"]
            and any(UNPROVEN in one for one in case["recommended"]["warnings"]),
            # It is the fastest kernel's, so it says nothing of a pick that is slower.
            "shareOfLimit": None if _is_pick_slower(case) else case["shareOfLimit"],
            "cells": [_cell(case, line["kernel"], line["label"]) for line in lines],
        }
        for case in sweep["cases"]
    ]
    series = [
        {**line, "points": points}
        for position, line in enumerate(lines)
        if (points := [(r["size"], c) for r in rows if (c := r["cells"][position]).get("rank")])
    ]
    is_a_line = any(len(one["points"]) > 1 for one in series)
    return {
        **sweep,
        "rows": rows,
        "plot": rivals_plot(sweep["axis"], series) if is_a_line else None,
    }


def _is_pick_slower(case: MeasuredCase) -> bool:
    return not case["recommended"] or case["recommended"]["kernel"] not in case["winners"]


def _gain_of_pick(case: MeasuredCase) -> float | None:
    """Return the recommended kernel's gain over PyTorch. The case states only the fastest one's."""
    pick, gain = case["recommended"], case["gainOverPytorch"]
    if not (pick and gain):
        return None
    return round(gain * (case["results"][0]["medianNs"] or 0) / pick["medianNs"], 2)


def _cell(case: MeasuredCase, kernel: GridKernel, label: str) -> Json:
    outcome = next((one for one in case["results"] if one["kernel"] == kernel["slug"]), None)
    if outcome is None:
        return {}
    return {
        **outcome,
        "label": label,
        "word": _short_status(outcome),
        "is_winner": kernel["slug"] in case["winners"] and case["rivals"] > 1,
        "tint": bisect_left(TINT_RATIOS, outcome["ratio"] or 1),
    }


def blocks_the_host(run: GridCell | FailedRun) -> bool:
    return run["status"] == "not_capturable" and WAITING_REASON in (run["reason"] or "")


def _short_status(outcome: GridCell) -> str:
    if blocks_the_host(outcome):
        return "waits for GPU"
    return SHORT_STATUSES.get(outcome["status"], outcome["status"].replace("_", " "))


def _outcomes(contract: ContractDossier) -> list[GridCell]:
    cases = (case for sweep in contract["sweeps"] for case in sweep["cases"])
    return [outcome for case in cases for outcome in case["results"]]


def _failures(contract: ContractDossier, names: Json) -> list[Json]:
    """Return each way in which a kernel has no rank, once, with the number of such cases."""
    found: dict[tuple[str, str], Json] = {}
    for outcome in _outcomes(contract):
        if outcome["rank"] is None:
            first = {**outcome, "name": names[outcome["kernel"]], "count": 0}
            found.setdefault((outcome["kernel"], outcome["status"]), first)["count"] += 1
    return list(found.values())
