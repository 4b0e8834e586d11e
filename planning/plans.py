"""Sums up the picks of a step: its time, its gaps, and the shapes that a package must serve."""

from collections.abc import Sequence
from typing import TypedDict

from contests.contract import case_text
from planning.picking import Pick, is_cpu
from runner.shell import shell_command
from runner.spec import Json


class Gap(TypedDict):
    """`command` measures the case. It is null where nothing can, and `reason` says why."""

    reason: str
    nearestCase: Json | None
    command: str | None


class StepTotal(TypedDict):
    """`bestNs` sums the operations with a `best`.

    `pytorchNs` and the gain are null unless the plan is `complete`, and each has a `pytorch`.
    """

    bestNs: float | None
    pytorchNs: float | None
    gainOverPytorch: float | None
    gaps: int
    complete: bool


def total_of(picks: Sequence[Pick]) -> StepTotal:
    best = [one.best.time * one.call.calls_per_step for one in picks if one.best]
    pytorch = [p.pytorch.time * p.call.calls_per_step for p in picks if p.best and p.pytorch]
    # A gain on some operations says nothing of the step.
    pytorch_ns = sum(pytorch) if len(pytorch) == len(picks) else 0
    return {
        "bestNs": sum(best) or None,
        "pytorchNs": pytorch_ns or None,
        "gainOverPytorch": round(pytorch_ns / sum(best), 3) if pytorch_ns else None,
        "gaps": len(picks) - len(best),
        "complete": len(picks) == len(best),
    }


def gap_of(pick: Pick, gpu: str, mode: str, api_url: str) -> Gap:
    if pick.refusal or not pick.contract:
        return {"reason": pick.refusal or "", "nearestCase": pick.nearest, "command": None}
    if pick.measured is None:
        reason = "Not measured."
    elif pick.measured.ranked:
        reason = "No kernel with a rank may be shipped."
    else:
        reason = "Each run failed, or was too noisy to rank."
    device = {"device": "cpu"} if is_cpu(gpu) else {"gpu": gpu}
    flags = {"case": case_text(pick.case), "mode": mode, **device, "api": api_url}
    command = shell_command("kernelproof bench", pick.contract.name, **flags)
    return {"reason": reason, "nearestCase": pick.nearest, "command": command}


def shapes_of(picks: Sequence[Pick]) -> dict[str, list[Json]]:
    shapes: dict[str, list[Json]] = {}
    for pick in picks:
        if not pick.contract:
            continue
        known = shapes.setdefault(pick.contract.name, [])
        if (shape := pick.call.shape_in(pick.contract)) not in known:
            known.append(shape)
    return shapes
