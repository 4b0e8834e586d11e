"""Finds the kernel that vLLM would run for each call, and the options that select faster ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from contests.contract import VllmKernel
from evidence.ranking.head_to_head import Placing
from planning.picking import Pick


@dataclass(frozen=True)
class VllmChoice:
    version: str
    declared: VllmKernel
    timed: Placing


def vllm_default(pick: Pick, architecture: str) -> VllmChoice | None:
    """Return None where vLLM's default is not declared for this GPU and case, or has no time."""
    default = next((one for one in _declared(pick, architecture) if not one.option), None)
    return _timed(pick, default) if default else None


def vllm_options(picks: Sequence[Pick], architecture: str) -> list[tuple[VllmChoice, float] | None]:
    """Return for each pick the best option that speeds it up, with what that saves in the step.

    An option changes every call that it applies to. So its kernel must be right on all of them,
    and gain more on some than it loses on the others.
    """
    savings_ns: dict[str | None, float] = defaultdict(float)
    faster: list[list[VllmChoice]] = [[] for _ in picks]
    for pick, own in zip(picks, faster, strict=True):
        default = vllm_default(pick, architecture)
        for declared in _declared(pick, architecture):
            choice = _timed(pick, declared)
            is_right = choice and choice.timed.status == "passed" and not choice.timed.obstacles
            if not (default and choice and is_right):
                savings_ns[declared.option] = float("-inf")
            elif declared.option:
                gain_ns = pick.saving_ns(default.timed, choice.timed)
                savings_ns[declared.option] += gain_ns - pick.saving_ns(choice.timed, default.timed)
                own += [choice] if gain_ns else []
    worthwhile = (
        [(one, saving) for one in own if (saving := savings_ns[one.declared.option]) > 0]
        for own in faster
    )
    return [max(own, key=lambda pair: pair[1], default=None) for own in worthwhile]


def _declared(pick: Pick, architecture: str) -> list[VllmKernel]:
    if not (pick.is_described and pick.contract and pick.contract.vllm):
        return []
    case = pick.contract.complete(pick.case)
    return [one for one in pick.contract.vllm.kernels if one.applies(architecture, case)]


def _timed(pick: Pick, declared: VllmKernel) -> VllmChoice | None:
    timed = pick.time_of(lambda one: bool(one.adapter and one.adapter.name == declared.adapter))
    stated = pick.contract and pick.contract.vllm
    return VllmChoice(stated.version, declared, timed) if timed and stated else None
