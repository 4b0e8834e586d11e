"""Turns sampled cells into the judge's part of a result."""

from collections.abc import Sequence

from runner.formats.base import Oracle
from runner.judge import checks
from runner.judge.cases import MeasuredCell
from runner.result import CaseResult, Ceilings, Device, Flag, Score, Witness
from runner.sampling import MAX_HALF_WIDTH, suite_score
from runner.spec import Json, case_label

# What a passed run has been through. The docs explain each.
CHECKS = (
    *("reference_passes", "controls_fail", "fresh_inputs", "poisoned_outputs"),
    *("every_call_checked", "plain_outputs", "inputs_unchanged", "non_finite_values_match"),
)
# These apply only to some modes, devices or hosts, but for the first.
LATER_CHECKS = ("guard_bytes", "judge_clock", "hardware_floor", "witness")


def passed_findings(
    cells: Sequence[MeasuredCell],
    results: list[CaseResult],
    oracle: Oracle,
    device: Device,
    ceilings: Ceilings,
    witness_fault: str | None,
) -> Json:
    errors = [
        (
            result["relativeError"],
            oracle.allowed_error(cell.facts.case) or cell.facts.rounding_error,
        )
        for result, cell in zip(results, cells, strict=True)
    ]
    is_witnessed = all(len(cell.busy_ns) == len(cell.timed) for cell in cells)
    has_floor = device["peakBytesPerSecond"] is not None
    unconfirmed = {check: flag for cell in cells for check, flag in cell.unconfirmed.items()}
    is_clocked = cells[0].mode == "device" and "judge_clock" not in unconfirmed
    applied = (True, is_clocked, has_floor, is_witnessed)
    score = suite_score(results, oracle.problem.ranking_by)
    reason = None if is_witnessed else witness_fault or unconfirmed["witness"]["reason"]
    return {
        "status": "passed",
        "precision": checks.precision(errors),
        "checks": [*CHECKS, *(name for name, on in zip(LATER_CHECKS, applied, strict=True) if on)],
        "flags": [*floor_flags(results), *(unconfirmed.values() or noise_flags(score))],
        "ceilings": ceilings,
        "score": score,
        "cases": results,
        "witness": Witness(witnessed=is_witnessed, reason=reason),
    }


def noise_flags(score: Score) -> list[Flag]:
    if (score["highNs"] - score["lowNs"]) / 2 <= MAX_HALF_WIDTH * score["valueNs"]:
        return []
    reason = (
        f"Its processes disagree: the time lies between {score['lowNs'] / 1e3:,.1f} and "
        f"{score['highNs'] / 1e3:,.1f} µs, which is too wide to rank. The machine may be busy, "
        "or the kernel's tuner may choose differently each time."
    )
    return [Flag(code="noisy", reason=reason)]


def floor_flags(results: list[CaseResult]) -> list[Flag]:
    return [
        Flag(
            code="below_floor",
            reason=f"At {case_label(result['args'])} it reads {result['medianNs'] / 1e3:.2f} µs, "
            f"but this GPU cannot do that work in under {floor_ns / 1e3:.2f} µs.",
        )
        for result in results
        if (floor_ns := result["floorNs"]) is not None and result["medianNs"] < floor_ns
    ]
