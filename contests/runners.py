"""Sends each library's kernels to the environment that holds it, with PyTorch's as a control."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import geometric_mean
from typing import Any, TypedDict

from contests.bench import BenchPlan, Entrant, plan_bench
from contests.contract import BASELINE_LIBRARY
from contests.environments import Environment
from contests.folders import shipped_libraries
from runner.client import Runner
from runner.result import Device, Result
from runner.spec import Json, Problem, package_key


class Control(TypedDict):
    """PyTorch's time beside kernels of another environment, over its time in its own."""

    contract: str
    kernel: str
    # It is null for the runner's Python.
    environment: str | None
    # The geometric mean over the cases and modes that were timed in both.
    timeRatio: float
    sharedResults: int


class Runners(Runner):
    """The runner's Python, with a runner for each environment. Each starts when first needed."""

    def __init__(self, python: str, environments: Sequence[Environment], **options: Any) -> None:
        super().__init__(python, **options)
        self._environments = {
            self if str(one.python) == python else Runner(str(one.python), **options): one
            for one in environments
        }
        self._by_library = {
            name: runner for runner, one in self._environments.items() for name in one.libraries()
        }

    def for_library(self, name: str | None) -> Runner:
        """A library that someone has installed from a folder is the one that they mean."""
        if name not in self._by_library:
            return self
        is_local = package_key(shipped_libraries()[name].package) in self.machine.local_packages
        return self if is_local else self._by_library[name]

    def in_environment(self, environment: Environment) -> Runner:
        return next(runner for runner, one in self._environments.items() if one == environment)

    def environment_of(self, runner: Runner) -> str | None:
        return self._environments[runner].name if runner in self._environments else None

    def package_versions(self) -> dict[str, str]:
        """Return the runner's packages, and each library's version where it would be measured."""
        held = {runner: one.versions() for runner, one in self._environments.items()}
        versions = dict(self.machine.packages)
        for name in self._by_library:
            package = package_key(shipped_libraries()[name].package)
            if version := held.get(self.for_library(name), {}).get(package):
                versions[package] = version
        return versions

    def plan(
        self, problem: Problem, cases: Sequence[Json], entrants: Sequence[Entrant], device: Device
    ) -> dict[Runner, BenchPlan]:
        """Return a plan for each runner that some of the entrants need."""
        groups: dict[Runner, list[Entrant]] = defaultdict(list)
        for entrant in entrants:
            groups[self.for_library(entrant.library)].append(entrant)
        plans = {
            runner: plan_bench(problem, cases, own, runner.machine, device)
            for runner, own in groups.items()
        }
        controls = [e for p in plans.values() for e in p.present if e.library == BASELINE_LIBRARY]
        if not controls:
            return plans
        control = max(controls, key=lambda one: sum(map(one.rival.supports, cases)))
        return {
            runner: replace(plan, control=None if control in plan.present else control)
            for runner, plan in plans.items()
        }

    def controls(
        self,
        runner: Runner,
        beside: Sequence[tuple[Entrant, Result]],
        usual: Iterable[tuple[Entrant, Result]],
    ) -> list[Control]:
        """Compare a control's results from `runner` with the usual ones, if both have times."""
        there, here = _times_ns(beside), _times_ns(usual)
        if not (shared := there.keys() & here.keys()):
            return []
        entrant, result = beside[0]
        control = Control(
            contract=result["problem"]["name"],
            kernel=entrant.name,
            environment=self.environment_of(runner),
            timeRatio=round(geometric_mean(there[key] / here[key] for key in shared), 3),
            sharedResults=len(shared),
        )
        return [control]

    def close(self) -> None:
        super().close()
        for runner in self._environments.keys() - {self}:
            runner.close()


def _times_ns(results: Iterable[tuple[Entrant, Result]]) -> dict[str, float]:
    return {
        json.dumps([entrant.name, one["case"], one["protocol"]["mode"]], sort_keys=True): (
            timed["medianNs"]
        )
        for entrant, one in results
        for timed in one["cases"]
        if one["status"] == "passed"
    }
