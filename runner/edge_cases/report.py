"""Defines what trying a kernel's edge cases gives: the format `kernelproof-edge-cases`."""

from typing import Final, Literal, TypedDict

from runner.edge_cases.listing import EdgeCase
from runner.result import Device, KernelIdentity, OfPass, ProblemIdentity, Software, Status
from runner.spec import Json

REPORT_FORMAT: Final = "kernelproof-edge-cases"
REPORT_VERSION: Final = 1

# `refused` is a clean error. `not_tried` says nothing of the kernel.
Outcome = Literal["right", "refused", "wrong", "crashed", "not_tried"]
# The status that a kernel gets from such an outcome of a required edge case.
FAILURES: dict[str, Status] = {"wrong": "incorrect_numerical", "crashed": "runtime_error"}
# From the least to the most telling. Where one edge case has several outcomes, the last stands.
SEVERITY: tuple[Outcome, ...] = ("not_tried", "right", "refused", "crashed", "wrong")
# How the reason starts where a kernel wrote to an input that is not its to overwrite.
CHANGED_INPUT = "The kernel changed its input"


class EdgeResult(TypedDict):
    name: str
    # Of the edge case's code, so that an edited one is tried again.
    digest: str
    required: bool
    outcome: Outcome
    # What came back, or why it was not tried. The rest is None or empty where it was right.
    reason: str | None
    case: Json | None
    # With it, `torch.manual_seed` gives the same inputs on the same kind of device.
    seed: int | None
    # A line for each input.
    passed: list[str]


class EdgeReport(OfPass):
    """One kernel's edge cases, in one dtype."""

    format: Literal["kernelproof-edge-cases"]
    version: Literal[1]
    kernel: KernelIdentity
    problem: ProblemIdentity
    device: Device
    software: Software
    startedAt: str
    wallSeconds: float
    dtype: str
    edgeCases: list[EdgeResult]


def untried(edge: EdgeCase, reason: str | None) -> EdgeResult:
    return EdgeResult(
        name=edge.name,
        digest=edge.digest,
        required=edge.required,
        outcome="not_tried",
        reason=reason,
        case=None,
        seed=None,
        passed=[],
    )


def is_settled(result: EdgeResult) -> bool:
    """An optional one may be more than the device can hold, so it is not tried again."""
    return result["outcome"] != "not_tried" or not result["required"]


def failure_reason(name: str, reason: str | None) -> str:
    return f"On the edge case {name}: {reason}"
