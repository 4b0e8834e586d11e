"""Puts a plan's memory and its sums into sentences, for the page and for a terminal."""

from collections.abc import Iterable, Iterator

from api.model_plans.schema import ModelPlan, PlannedOperation, VllmOption
from evidence.recommending import UNPROVEN
from evidence.units import format_duration, format_memory, format_peak_memory, plural


def memory_text(plan: ModelPlan) -> str:
    memory = plan["memory"]
    weights, device, free = memory["weightsBytes"], memory["deviceBytes"], memory["freeBytes"]
    held = (
        f"{'Each' if plan['tp'] > 1 or plan['ep'] > 1 else 'The'} GPU holds "
        f"{format_memory(weights)} of weights, and {format_memory(memory['cacheBytes'])} of cache "
        "for this batch."
    )
    if free is None or not (device and weights):
        return held
    card = f"the card's {format_memory(device)} ({format_peak_memory(device)})"
    if free >= 0:
        return f"{held} Of {card}, that leaves {format_memory(free)} for everything else."
    remedy = "more GPUs" if weights >= device else "a smaller batch or context, or more GPUs"
    return f"{held} That does not fit {card}, so this step cannot run there. It needs {remedy}."


def comparisons(plan: ModelPlan) -> Iterator[str]:
    """Yield what is to be said after the sum of the best kernels."""
    total, rows = plan["total"], plan["operations"]
    if total["estimates"]:
        error = total["estimateError"]
        yield (
            f"{format_duration(total['estimatedNs'])} of it is estimated (≈), in "
            f"{plural(total['estimates'], 'operation')}"
            + ("." if error is None else f", whose errors add up to {error:.1%} of the sum.")
        )
    if total["complete"] and total["savingOverVllmNs"] is not None:
        yield " ".join(_beside_vllm(plan))
    if total["pytorchNs"]:
        yield _beside_pytorch(plan)
    if untimed := sum(bool(row["untimed"]) for row in rows):
        yield (
            f"In {plural(untimed, 'operation')} some kernels have no time yet, "
            "and one of those may be faster."
        )
    if total["floorNs"]:
        yield (
            f"The step's floor is {format_duration(total['floorNs'])}: it must read "
            f"{format_memory(total['floorBytes'])} of weights and cache."
        )


def vllm_options(plan: ModelPlan) -> list[tuple[VllmOption, str]]:
    """Return each option once, with what is to be said after the kernel that it selects."""
    rows = plan["operations"]
    options = {o["text"]: o for row in rows if (o := row["vllm"] and row["vllm"]["option"])}
    return [(one, " ".join(_about_option(one))) for one in options.values()]


def _about_option(option: VllmOption) -> Iterator[str]:
    yield f"and saves {format_duration(option['savingNs'])} in a step."
    if option["note"]:
        yield option["note"]
    if not option["kernel"]["proven"]:
        yield UNPROVEN


def _beside_pytorch(plan: ModelPlan) -> str:
    total = plan["total"]
    time = format_duration(total["pytorchNs"] or 0)
    figures = f"it is {time}, or {total['gainOverPytorch']:.2f} times as long."
    if not (detours := [row for row in plan["operations"] if row["pytorchDetour"]]):
        return f"With PyTorch's kernels {figures}"
    share = sum(row["share"] or 0 for row in detours)
    return (
        f"With PyTorch's kernels {figures} That takes the best kernel where PyTorch has only a "
        f"detour, which is {share:.0%} of the sum: {_roles(detours)}."
    )


def _beside_vllm(plan: ModelPlan) -> Iterator[str]:
    total, rows = plan["total"], plan["operations"]
    if not total["vllmNs"]:
        missing = _roles(row for row in rows if not row["vllm"])
        yield f"vLLM's kernels have no sum, for lack of a time for: {missing}."
    else:
        yield f"With vLLM's kernels it is {format_duration(total['vllmNs'])}."
    if saving_ns := total["savingOverVllmNs"]:
        part = f", or {saving_ns / total['vllmNs']:.1%}" if total["vllmNs"] else ""
        yield f"Replacing those that a best kernel beats saves {format_duration(saving_ns)}{part}."
    if faster := _roles(filter(_is_vllm_passed_over, rows)):
        yield f"vLLM's kernel is faster but is not recommended for: {faster}."


def _is_vllm_passed_over(row: PlannedOperation) -> bool:
    vllm, step_ns = row["vllm"], row["stepNs"]
    if not (vllm and step_ns and (row["warnings"] or vllm["wrongOn"])):
        return False
    best = row["best"] or row["estimate"]
    is_other = best is not None and best["slug"] != vllm["slug"]
    return is_other and vllm["latencyNs"] * row["callsPerStep"] < step_ns


def _roles(rows: Iterable[PlannedOperation]) -> str:
    return "; ".join(dict.fromkeys(row["role"] for row in rows))
