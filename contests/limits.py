"""Limits the size of the cases that a server's workers, or a CPU, are asked to measure."""

from contests.contract import Contract
from runner.options import sets_option
from runner.spec import Json, Problem, work_of

# For one call. A worker also holds copies of the inputs, and a reference in float32.
MAX_CASE_BYTES = 8 << 30
MAX_CASE_FLOPS = 2 * 10**13
# A CPU takes minutes over a model's shapes, and its times say nothing of a GPU's.
MAX_CPU_CASES, MAX_CPU_BYTES, MAX_CPU_FLOPS = 3, 4 << 20, 10**7


def why_too_large(contract: Contract, case: Json) -> str | None:
    size_bytes = max(contract.held_bytes(case), contract.moved_bytes(case))
    flops = contract.flop_count(case)
    if size_bytes <= MAX_CASE_BYTES and flops <= MAX_CASE_FLOPS:
        return None
    return (
        f"A case may have {MAX_CASE_BYTES >> 30} GiB of tensors and "
        f"{MAX_CASE_FLOPS / 1e12:.0f} TFLOP. "
        f"This one has {size_bytes / 2**30:,.1f} GiB and {flops / 1e12:,.1f} TFLOP."
    )


def usual_cases(problem: Problem, device_kind: str) -> list[Json]:
    """Return a contract's own cases. A CPU gets a few small ones, or else the smallest test."""
    cases = [case.args for case in problem.benchmarks]
    if device_kind != "cpu":
        return cases

    def size(case: Json) -> float:
        """Return it as a share of the limit."""
        size_bytes = work_of((problem.definition or {})["bytes"], case)
        return max(size_bytes / MAX_CPU_BYTES, work_of(problem.flops or "0", case) / MAX_CPU_FLOPS)

    plain = [case for case in cases if not sets_option(problem, case)]
    tests = [test.args for test in problem.tests if not sets_option(problem, test.args)]
    small = [case for case in plain if size(case) <= 1]
    return small[:MAX_CPU_CASES] or [min([*tests, *plain] or cases, key=size)]
