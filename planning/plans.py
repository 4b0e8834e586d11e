"""Sums up the picks of a step: its time, its gaps, and the shapes that a package must serve."""

from collections.abc import Collection, Sequence
from typing import TypedDict

from contests.case_text import case_text
from contests.facts import library_facts
from evidence.doubts.floor import Traffic, bandwidth_floor
from evidence.ranking.head_to_head import Placing
from evidence.recommending import in_recommended_order
from planning.dispatch.libraries import LibraryChoice, Timed, Work, choose_libraries
from planning.interpolation import work_of
from planning.picking import Pick, is_cpu
from runner.shell import shell_command
from runner.spec import Json


class Gap(TypedDict):
    """`command` measures the case. It is null where nothing can, and `reason` says why."""

    reason: str
    nearestCase: Json | None
    command: str | None


class StepTotal(TypedDict):
    """`bestNs` sums the operations with a `best` or an `estimate`, and `gaps` counts the others.

    `estimatedNs` of it comes from `estimates` operations. `estimateError` is what their errors add
    up to, as a part of `bestNs`, and is null if one has none. PyTorch's and vLLM's sums and gains
    are null unless the plan is `complete`, and each operation has a time for that kernel.
    PyTorch's sum takes the best kernel for the `pytorchDetours` operations where it has none.
    `savingOverVllmNs` adds up that of the operations, also where vLLM's kernels have no sum.
    `floorNs` is how long the GPU needs to read `floorBytes` of weights and cache.
    """

    bestNs: float | None
    pytorchNs: float | None
    gainOverPytorch: float | None
    pytorchDetours: int
    vllmNs: float | None
    gainOverVllm: float | None
    savingOverVllmNs: float | None
    gaps: int
    complete: bool
    estimates: int
    estimatedNs: float
    estimateError: float | None
    floorBytes: int
    floorNs: float | None


def total_of(picks: Sequence[Pick], vllm: Sequence[Placing | None], gpu: str) -> StepTotal:
    """`vllm` has vLLM's kernel for each pick."""
    best = [pick.step_ns(pick.chosen) for pick in picks if pick.chosen]
    best_ns, is_complete = sum(best), len(best) == len(picks)

    def sum_ns(kernels: Sequence[Placing | None]) -> float | None:
        # A gain on some operations says nothing of the step.
        times = [pick.step_ns(one) for pick, one in zip(picks, kernels, strict=True) if one]
        return sum(times) if is_complete and len(times) == len(picks) else None

    pytorch_ns = sum_ns([pick.chosen if pick.pytorch_detour else pick.pytorch for pick in picks])
    vllm_ns = sum_ns(vllm)
    savings_ns = [
        pick.saving_ns(one, pick.chosen)
        for pick, one in zip(picks, vllm, strict=True)
        if one and pick.chosen
    ]
    estimated = [(p.step_ns(p.estimate), p.estimate.error) for p in picks if p.estimate]
    errors_ns = [time_ns * error for time_ns, error in estimated if error is not None]
    has_error = estimated and len(errors_ns) == len(estimated)
    read = sum((p.call.weight_bytes + p.call.cache_bytes) * p.call.calls_per_step for p in picks)
    floor = bandwidth_floor([Traffic(read, 0)], gpu)
    return {
        "bestNs": best_ns or None,
        "pytorchNs": pytorch_ns,
        "gainOverPytorch": round(pytorch_ns / best_ns, 3) if pytorch_ns else None,
        "pytorchDetours": sum(bool(pick.pytorch_detour) for pick in picks),
        "vllmNs": vllm_ns,
        "gainOverVllm": round(vllm_ns / best_ns, 3) if vllm_ns else None,
        "savingOverVllmNs": sum(savings_ns) if savings_ns else None,
        "gaps": len(picks) - len(best),
        "complete": is_complete,
        "estimates": len(estimated),
        "estimatedNs": sum(time_ns for time_ns, _ in estimated),
        "estimateError": round(sum(errors_ns) / best_ns, 4) if has_error else None,
        "floorBytes": read,
        "floorNs": floor.time_ns if floor else None,
    }


def gap_of(pick: Pick, gpu: str, mode: str, api_url: str) -> Gap:
    if pick.refusal or not pick.contract:
        return {"reason": pick.refusal or "", "nearestCase": pick.nearest, "command": None}
    if is_cpu(gpu) and mode == "graph":
        return {"reason": "A CPU has no graph mode.", "nearestCase": None, "command": None}
    if pick.measured is None:
        reason = "Not measured."
    elif pick.measured.ranked:
        reason = "No kernel with a rank may be shipped."
    else:
        reason = "Each run failed, or was too noisy to rank."
    command = bench_command(pick.contract.name, pick.case, gpu, mode, api_url)
    return {"reason": reason, "nearestCase": pick.nearest, "command": command}


def bench_command(contract: str, case: Json, gpu: str, mode: str, api_url: str = "") -> str:
    """Without `api_url`, it measures on the machine that runs it."""
    device = {"device": "cpu"} if is_cpu(gpu) else {"gpu": api_url and gpu}
    flags = {"case": case_text(case), "mode": mode, **device, "api": api_url}
    return shell_command("kernelproof bench", contract, **flags)


def libraries_of(picks: Sequence[Pick], asked: Collection[str]) -> list[LibraryChoice]:
    step = []
    for pick in picks:
        if found := pick.stand_in:
            # The call may be larger or smaller than the case that stands in for it.
            scale = work_of(found.contract, found.contract.complete(pick.case)) / (
                work_of(found.contract, found.case) or 1
            )
            ranked = [
                Timed(library_facts(one.adapter.library) if one.adapter else None, one.time * scale)
                for one in in_recommended_order(found.ranked)
            ]
            step.append(Work(pick.call.calls_per_step, ranked))
    return choose_libraries([step], asked)


def shapes_of(picks: Sequence[Pick]) -> dict[str, list[Json]]:
    shapes: dict[str, list[Json]] = {}
    for pick in picks:
        if not pick.contract:
            continue
        known = shapes.setdefault(pick.contract.name, [])
        if (shape := pick.call.shape_in(pick.contract)) not in known:
            known.append(shape)
    return shapes
