"""Writes the cells and the lists that the plans of models and of traces share, for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from api.model_plans.schema import KernelTime, PlannedOperation
from contests.case_text import case_text
from evidence.units import format_duration

ESTIMATE_SIGN, DETOUR_SIGN = "≈", "*"


def case_cell(row: PlannedOperation) -> str:
    axes = case_text({axis: size for axis, size in row["case"].items() if axis != "dtype"})
    return (
        f"{row['contract'] if row['described'] else row['quantization'] or 'no contract:'} {axes}"
    )


def kernel_cells(row: PlannedOperation) -> tuple[str, str, str]:
    """Return the best kernel, its time and PyTorch's."""
    best, pytorch, estimate = row["best"], row["pytorch"], row["estimate"]
    untimed = f" ({len(row['untimed'])} untimed)" * bool(row["untimed"])
    sign = DETOUR_SIGN * bool(row["pytorchDetour"])
    if estimate:
        pytorch_time = sign + time_cell(estimate["pytorch"])
        return estimate["slug"] + untimed, time_cell(estimate), pytorch_time
    return (
        best["slug"] + " (no rival)" * (row["rivals"] == 1) + untimed if best else "gap",
        format_duration(best["medianNs"]) if best else "",
        sign + format_duration(pytorch["medianNs"]) if pytorch else "",
    )


def time_cell(time: KernelTime | None) -> str:
    if time is None:
        return ""
    return ESTIMATE_SIGN * (time["kind"] == "estimate") + format_duration(time["latencyNs"])


def saving_cell(saving_ns: float | None) -> str:
    return format_duration(saving_ns) if saving_ns else ""


def sections(rows: Sequence[PlannedOperation]) -> list[str]:
    detours = (f"{r['role']}: It {r['pytorchDetour']}." for r in rows if r["pytorchDetour"])
    return [
        *listed("Passed over:", (f"{r['role']}: {one}" for r in rows for one in r["warnings"])),
        *listed(f"PyTorch's detours ({DETOUR_SIGN}), in each call:", detours),
        *listed(f"Estimates ({ESTIMATE_SIGN}). --measure replaces them:", _estimates(rows)),
        *listed("Limits:", _limits(rows)),
        *listed("Gaps. --measure fills those that have a command:", _gaps(rows)),
    ]


def listed(heading: str, items: Iterable[str]) -> list[str]:
    lines = [f"  {item}" for item in items]
    return ["", heading, *lines] if lines else []


def _estimates(rows: Sequence[PlannedOperation]) -> Iterator[str]:
    for row in rows:
        if estimate := row["estimate"]:
            neighbours = " and ".join(
                f"{case_text(one['differences'])} ({format_duration(one['medianNs'])})"
                for one in estimate["neighbours"]
            )
            error = "unknown" if estimate["error"] is None else f"{estimate['error']:.1%}"
            yield f"{row['role']}: between {neighbours}. Error: {error}."


def _limits(rows: Sequence[PlannedOperation]) -> list[str]:
    picks = filter(None, (row["best"] or row["estimate"] for row in rows))
    lines = (f"{one['slug']}: {one['limitsSummary']}" for one in picks if one["limitsSummary"])
    return [*dict.fromkeys(lines)]


def _gaps(rows: Sequence[PlannedOperation]) -> Iterator[str]:
    for row in rows:
        if (gap := row["gap"]) and not row["estimate"]:
            nearest = gap["nearestCase"]
            yield f"{row['role']}: {gap['reason']}" + (
                f" The nearest case is {case_text(nearest)}." if nearest else ""
            )
            if reported := row["reported"]:
                conditions = (f"{name}={value}" for name, value in reported["conditions"].items())
                kernel = ", ".join([reported["kernel"], *conditions])
                yield (
                    f"  Reported, and not in the sum: {format_duration(reported['latencyNs'])} "
                    f"in {reported['engine']} {reported['version']} ({kernel})."
                    + "".join(f" In doubt: {doubt['reason']}" for doubt in reported["doubts"])
                )
            if gap["command"]:
                yield f"  {gap['command']}"
