"""Plans a bench: which kernels run which cases on one machine, whether a user's or a worker's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypedDict

from contests.contract import Adapter
from runner.client import EdgeRequest, Machine, Runner
from runner.device_use import bytes_for_each_kernel
from runner.edge_cases.report import EdgeReport
from runner.options import within_options
from runner.result import Device, Result
from runner.shell import shell_command
from runner.spec import (
    MODES,
    Case,
    Json,
    Kernel,
    Mode,
    Pass,
    Problem,
    Rival,
    package_key,
)


@dataclass(frozen=True)
class Entrant:
    """An adapter's code, or a kernel of someone's own, which has no `adapter`."""

    name: str
    kernel: Kernel
    adapter: Adapter | None = None
    # Whether its source and its library's version say all about it, so that its edge cases need
    # trying only once. A library that someone is working on changes under one version.
    is_fixed: bool = False
    # The contract's problem, once it is planned for, whose options the kernel may not take.
    problem: Problem | None = field(default=None, compare=False, repr=False)

    @property
    def library(self) -> str | None:
        return self.adapter.library.name if self.adapter else None

    @cached_property
    def rival(self) -> Rival:
        """Return it as the runner takes it."""
        rival = Rival(self.name, self.kernel)
        if self.adapter:
            called = self.adapter.library
            kernel = replace(
                self.kernel, packages=(called.package,), compilers=(*called.compilers,)
            )
            rival = Rival(self.name, kernel, self.adapter.supports, self.adapter.condition)
        return within_options(rival, self.problem) if self.problem else rival

    def why_absent(self, machine: Machine, device: Device) -> str | None:
        """Say why it cannot run on this machine, if it cannot."""
        if self.adapter is None:
            return None
        library = self.adapter.library
        if device["kind"] == "cpu" and not self.adapter.runs_on_cpu:
            return "It needs a GPU."
        if package_key(library.package) not in machine.packages:
            ours = shell_command("kernelproof libraries install", library.name)
            remedy = ours if library.is_shipped else library.install
            return f"The package {library.package} is not installed: {remedy}"
        return None


# A case, and a mode to time it in.
Cell = tuple[Json, Mode]


class Absence(TypedDict):
    """An adapter that cannot run on the machine, with the cases that it would have run."""

    kernel: str
    reason: str
    cases: list[Json]


@dataclass(frozen=True)
class BenchPlan:
    problem: Problem
    present: list[Entrant]
    absent: list[Absence]
    # Each entrant that is present, with the problem for each dtype that it will run.
    edge_problems: list[tuple[Entrant, Problem]]
    # PyTorch's adapter, where it is ranked by its times in another environment.
    control: Entrant | None = None

    def control_beside(self, cells: Sequence[Cell]) -> list[tuple[Entrant, list[Cell]]]:
        """Return the control, with those of the others' cells that it can run."""
        if self.control is None:
            return []
        cells = [cell for cell in cells if self.control.rival.supports(cell[0])]
        distinct = [cell for position, cell in enumerate(cells) if cell not in cells[:position]]
        return [(self.control, distinct)] if distinct else []

    def run(
        self,
        runner: Runner,
        device: Device,
        modes: Sequence[Mode],
        on_step: Callable[[str], None],
        while_waiting: Callable[[], None] = lambda: None,
    ) -> list[tuple[Entrant, list[Result]]]:
        """Return those present, and the control, each with a result for each case and mode."""
        if not self.present:
            return []
        cells = [(case.args, mode) for case in self.problem.benchmarks for mode in modes]
        controls = self.control_beside(cells)
        entrants = [*self.present, *(control for control, _ in controls)]
        rivals = [entrant.rival for entrant in entrants]
        each = bench_in_groups(runner, rivals, self.problem, device, modes, on_step, while_waiting)
        return list(zip(entrants, each, strict=True))


def bench_in_groups(
    runner: Runner,
    rivals: Sequence[Rival],
    problem: Problem,
    device: Device,
    modes: Sequence[Mode],
    on_step: Callable[[str], None],
    while_waiting: Callable[[], None] = lambda: None,
) -> list[list[Result]]:
    """Rivals that take turns each keep their memory, and may not all fit on the GPU at once."""
    count = 1
    if device["kind"] == "cuda" and device["memoryBytes"]:
        needed_share = len(rivals) * bytes_for_each_kernel(problem) / device["memoryBytes"]
        count = min(len(rivals), math.ceil(needed_share))
    results: list[list[Result]] = [[] for _ in rivals]
    for first in range(count):
        group = rivals[first::count]
        results[first::count] = runner.bench(group, problem, device, modes, on_step, while_waiting)
    return results


def plan_bench(
    problem: Problem,
    cases: Sequence[Json],
    entrants: Sequence[Entrant],
    machine: Machine,
    device: Device,
) -> BenchPlan:
    """An entrant that supports none of the cases is neither present nor absent."""
    plan = BenchPlan(with_cases(problem, cases), [], [], [])
    for entrant in (replace(one, problem=problem) for one in entrants):
        if supported := [*filter(entrant.rival.supports, cases)]:
            if reason := entrant.why_absent(machine, device):
                plan.absent.append({"kernel": entrant.name, "reason": reason, "cases": supported})
            else:
                plan.present.append(entrant)
                plan.edge_problems.extend(
                    (entrant, one) for one in edge_problems(problem, supported)
                )
    return plan


def edge_problems(problem: Problem, cases: Sequence[Json]) -> list[Problem]:
    """Edge cases have their own sizes, and take only their dtypes from the cases to be timed."""
    usual = problem.benchmarks[0].args
    dtypes = dict.fromkeys(case["dtype"] for case in cases)
    return [with_cases(problem, [usual | {"dtype": dtype}]) for dtype in dtypes]


def try_edge_cases(
    plans: Sequence[BenchPlan],
    runner: Runner,
    device: Device,
    on_step: Callable[[str], None],
    while_waiting: Callable[[], None] = lambda: None,
) -> list[list[tuple[Entrant, EdgeReport]]]:
    """Return each plan's reports. All are tried in one go, so that they fill the machine."""
    wanted = [
        EdgeRequest(entrant.rival, problem, entrant.is_fixed)
        for plan in plans
        for entrant, problem in plan.edge_problems
    ]
    reports = iter(runner.try_edge_cases(wanted, device, on_step, while_waiting))
    return [[(entrant, next(reports)) for entrant, _ in plan.edge_problems] for plan in plans]


def with_cases(problem: Problem, cases: Sequence[Json]) -> Problem:
    """Return a contract's problem for these cases, with its tests in each of their dtypes."""
    dtypes = dict.fromkeys(case["dtype"] for case in cases)
    tests = [test.args | {"dtype": dtype} for dtype in dtypes for test in problem.tests]
    distinct = [Case(test) for position, test in enumerate(tests) if test not in tests[:position]]
    return replace(problem, benchmarks=[Case(case) for case in cases], tests=distinct)


def modes_on(
    device_kind: str, asked: Sequence[Mode] | None = None, pass_name: Pass = "forward"
) -> list[Mode]:
    """Return the modes that were asked for, in their usual order, or else the pass's own."""
    if asked:
        return [mode for mode in MODES if mode in asked]
    if pass_name == "training":
        return ["device"]
    return [mode for mode in MODES if mode != "graph" or device_kind == "cuda"]
