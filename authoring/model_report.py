"""Writes a model's plan for a terminal."""

from api.model_plans.schema import ModelPlan, PlannedOperation
from authoring.tables import aligned
from contests.contract import case_text
from evidence.units import format_duration, format_memory

HEADINGS = ("Operation", "Case", "Calls", "Best kernel", "Time", "PyTorch", "Share")
RIGHT_ALIGNED = {"Calls", "Time", "PyTorch", "Share"}


def plan_lines(plan: ModelPlan) -> list[str]:
    return [
        f"{plan['architecture']}, {plan['layers']} layers, {plan['dtype']}, "
        f"on {plan['gpu'] or 'no GPU'} in {plan['mode']} mode",
        f"{plan['phase'].capitalize()}: batch {plan['batch']:,}, context {plan['context']:,}, "
        f"tensor parallelism {plan['tp']}"
        + (f", expert parallelism {plan['ep']}" if plan["ep"] > 1 else ""),
        f"Each GPU holds {format_memory(plan['memory']['weightsBytes'])} of weights, "
        f"and {format_memory(plan['memory']['cacheBytes'])} of cache for this batch.",
        "",
        *aligned(HEADINGS, map(_cells, plan["operations"]), RIGHT_ALIGNED),
        "",
        _total(plan),
        *_listed("Limits:", _limits(plan)),
        *_listed("The sum leaves out:", plan["leftOut"]),
        *_listed("Gaps. --measure fills those that have a command:", _gaps(plan)),
    ]


def _cells(row: PlannedOperation) -> tuple[str, ...]:
    best, pytorch = row["best"], row["pytorch"]
    axes = case_text({axis: size for axis, size in row["case"].items() if axis != "dtype"})
    return (
        row["role"],
        f"{row['contract'] if row['described'] else row['quantization'] or 'no contract:'} {axes}",
        str(row["callsPerStep"]),
        best["slug"] + " (no rival)" * (row["rivals"] == 1) if best else "gap",
        format_duration(best["medianNs"]) if best else "",
        format_duration(pytorch["medianNs"]) if pytorch else "",
        "" if row["share"] is None else f"{row['share']:.1%}",
    )


def _total(plan: ModelPlan) -> str:
    total = plan["total"]
    if not total["bestNs"]:
        others = ", ".join(device["model"] for device in plan["devices"])
        return "No operation is measured there." + (
            f" Devices with results: {others}." if others else ""
        )
    part = "One step" if total["complete"] else "The measured part of one step"
    text = f"{part} sums to {format_duration(total['bestNs'])}."
    if not total["complete"]:
        text += " The plan has gaps, so it states no gain."
    elif total["pytorchNs"]:
        text += (
            f" With PyTorch's kernels it is {format_duration(total['pytorchNs'])}, "
            f"or {total['gainOverPytorch']:.2f} times as long."
        )
    return text


def _limits(plan: ModelPlan) -> list[str]:
    picks = filter(None, (row["best"] for row in plan["operations"]))
    lines = (f"{one['slug']}: {one['limitsSummary']}" for one in picks if one["limitsSummary"])
    return [*dict.fromkeys(lines)]


def _gaps(plan: ModelPlan) -> list[str]:
    lines = []
    for row in plan["operations"]:
        if gap := row["gap"]:
            nearest = gap["nearestCase"]
            lines.append(
                f"{row['role']}: {gap['reason']}"
                + (f" The nearest case is {case_text(nearest)}." if nearest else "")
                + (f"\n    {gap['command']}" if gap["command"] else "")
            )
    return lines


def _listed(heading: str, items: list[str]) -> list[str]:
    return ["", heading, *(f"  {item}" for item in items)] if items else []
