"""Writes a model's plan for a terminal."""

from collections.abc import Iterator

from api.model_plans import summary
from api.model_plans.schema import ModelPlan, PlannedOperation
from authoring import plan_text
from authoring.tables import aligned
from evidence.units import format_duration

HEADINGS = (
    *("Operation", "Case", "Calls", "Best kernel", "Time"),
    *("PyTorch", "vLLM", "Saves", "Share"),
)
RIGHT_ALIGNED = {"Calls", "Time", "PyTorch", "vLLM", "Saves", "Share"}


def plan_lines(plan: ModelPlan) -> list[str]:
    rows = plan["operations"]
    has_vllm = any(row["vllm"] for row in rows)
    headings = [one for one in HEADINGS if has_vllm or one != "vLLM"]
    return [
        f"{plan['architecture']}, {plan['layers']} layers, {plan['dtype']}, "
        f"on {plan['gpu'] or 'no GPU'} in {plan['mode']} mode",
        f"{plan['phase'].capitalize()}: batch {plan['batch']:,}, context {plan['context']:,}, "
        f"tensor parallelism {plan['tp']}"
        + (f", expert parallelism {plan['ep']}" if plan["ep"] > 1 else ""),
        summary.memory_text(plan),
        "",
        *aligned(headings, (_cells(row, has_vllm) for row in rows), RIGHT_ALIGNED),
        "",
        *_total(plan, has_vllm),
        *plan_text.listed("vLLM's options for faster kernels:", _vllm_options(plan)),
        *plan_text.listed("vLLM's kernels:", _vllm_notes(rows)),
        *plan_text.sections(rows),
        *plan_text.listed("The sum leaves out:", plan["leftOut"]),
    ]


def _cells(row: PlannedOperation, has_vllm: bool) -> tuple[str, ...]:
    return (
        row["role"],
        plan_text.case_cell(row),
        str(row["callsPerStep"]),
        *plan_text.kernel_cells(row),
        *[plan_text.time_cell(row["vllm"])] * has_vllm,
        plan_text.saving_cell(row["savingOverVllmNs" if has_vllm else "savingOverPytorchNs"]),
        "" if row["share"] is None else f"{row['share']:.1%}",
    )


def _total(plan: ModelPlan, has_vllm: bool) -> Iterator[str]:
    total = plan["total"]
    if total["bestNs"]:
        known = "known" if total["estimates"] else "measured"
        part = "One step" if total["complete"] else f"The {known} part of one step"
        no_gain = "" if total["complete"] else " The plan has gaps, so it states no gain."
        yield f"{part} sums to {format_duration(total['bestNs'])}.{no_gain}"
    else:
        others = ", ".join(device["model"] for device in plan["devices"])
        yield "No operation is measured there." + f" Devices with results: {others}." * bool(others)
    yield from summary.comparisons(plan)
    if any(row["savingOverVllmNs"] or row["savingOverPytorchNs"] for row in plan["operations"]):
        baseline = "vLLM" if has_vllm else "PyTorch"
        yield f"A saving is of all an operation's calls in a step, over {baseline}'s kernel."


def _vllm_options(plan: ModelPlan) -> Iterator[str]:
    for option, about in summary.vllm_options(plan):
        yield f"{option['text']} selects {option['kernel']['slug']}, {about}"


def _vllm_notes(rows: list[PlannedOperation]) -> list[str]:
    """Name the kernels that stand for vLLM's defaults, grouped by what is said of them."""
    slugs: dict[str, dict[str, None]] = {}
    for vllm in filter(None, (row["vllm"] for row in rows)):
        note = vllm["note"] or f"The default of version {vllm['version']}."
        if vllm["wrongOn"]:
            note += f" It fails the required edge case {vllm['wrongOn']}, so it is never the best."
        slugs.setdefault(note, {})[vllm["slug"]] = None
    return [f"{', '.join(names)}: {note}" for note, names in slugs.items()]
