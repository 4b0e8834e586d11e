"""Writes the plan of a profiler's trace for a terminal."""

from api.model_plans.schema import TracedOperation, TracePlan
from authoring import plan_text
from authoring.tables import aligned
from evidence.units import format_duration, plural

HEADINGS = (
    *("Operator", "Case", "Calls", "Traced", "Share"),
    *("Best kernel", "Time", "PyTorch", "Saves"),
)
RIGHT_ALIGNED = {"Calls", "Traced", "Share", "Time", "PyTorch", "Saves"}
MAX_NAME_COLUMNS = 44
# A smaller part of the trace gets a line only if it saves something.
LEAST_SHARE = 0.002


def trace_lines(plan: TracePlan) -> list[str]:
    total, device = plan["total"], plan["tracedDevice"]
    rows = [
        row
        for row in plan["operations"]
        if row["tracedShare"] >= LEAST_SHARE or row["savingOverPytorchNs"]
    ]
    shorter = len(plan["operations"]) - len(rows)
    work = "operators on the CPU" if device == "cpu" else f"kernels on {device}"
    mapped = [row for row in rows if row["described"]]
    return [
        f"The trace has {format_duration(total['tracedNs'])} of {work}. "
        f"{_part(plan, total['mappedNs'])} of that has a contract.",
        f"The best kernels are those on {plan['gpu']} in {plan['mode']} mode.",
        "",
        *aligned(HEADINGS, map(_cells, rows), RIGHT_ALIGNED),
        *[f"--json also lists {plural(shorter, 'shorter row')}."] * bool(shorter),
        "",
        _saving(plan),
        *plan_text.listed("Notes:", _notes(rows)),
        *plan_text.sections(mapped),
    ]


def _cells(row: TracedOperation) -> tuple[str, ...]:
    name = row["role"]
    return (
        name if len(name) <= MAX_NAME_COLUMNS else f"{name[: MAX_NAME_COLUMNS - 1]}…",
        plan_text.case_cell(row) if row["case"] else "",
        f"{row['callsPerStep']:,}",
        format_duration(row["tracedNs"]),
        f"{row['tracedShare']:.1%}",
        *(plan_text.kernel_cells(row) if row["described"] else ("", "", "")),
        plan_text.saving_cell(row["savingOverPytorchNs"]),
    )


def _saving(plan: TracePlan) -> str:
    total = plan["total"]
    if (saving_ns := total["savingOverPytorchNs"]) is None:
        others = ", ".join(one["model"] for one in plan["devices"] if one != plan["hardware"])
        hint = f" --gpu chooses another device with results: {others}." * bool(others)
        return f"No operation of it has a time on {plan['gpu']}, so no saving can be stated.{hint}"
    saving = format_duration(saving_ns) if saving_ns else "nothing"
    if saving_ns and plan["isTracedDevice"]:
        saving += f", or {_part(plan, saving_ns)} of the trace,"
    estimates = f" {plural(total['estimates'], 'row')} of those rest on estimates."
    return (
        f"On {plan['gpu']}, the best kernels would save {saving} over PyTorch's. "
        f"That covers the rows with a time, which are {_part(plan, total['comparedNs'])} of the "
        f"trace.{estimates * bool(total['estimates'])}"
    )


def _part(plan: TracePlan, time_ns: float) -> str:
    return f"{time_ns / (plan['total']['tracedNs'] or 1):.1%}"


def _notes(rows: list[TracedOperation]) -> list[str]:
    notes = (
        (row["role"], row["gap"]["reason"] if row["gap"] and not row["described"] else row["note"])
        for row in rows
        if row["note"] or (row["case"] and not row["described"])
    )
    return [f"{name}: {note}" for name, note in dict.fromkeys(notes)]
