"""Runs a local bench, of only what its saved results lack, and saves each part as it ends."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from contests.bench import BenchPlan, Entrant, bench_in_groups, with_cases
from contests.folders import ContractFolder
from contests.saved import read_saved, save_results, set_outdated_aside
from runner.client import EdgeRequest, Runner
from runner.device_use import CountedStep
from runner.edge_cases.listing import edge_cases_of
from runner.edge_cases.report import REPORT_FORMAT, SEVERITY, EdgeReport, EdgeResult, is_settled
from runner.result import PROTOCOL_VERSION, Device, Result, blames_kernel
from runner.spec import MODES, Json, Mode, Problem, Rival, package_key

# These blame the host or the problem, so another try may end otherwise.
UNSETTLED_STATUSES = ("unsupported", "invalid_reference")
# A job usually times each case and mode once in each of this many processes.
USUAL_PROCESSES = 3


@dataclass(frozen=True)
class TimingJob:
    """Has the cases that each entrant lacks, each with a mode that it lacks."""

    problem: Problem
    wanted: list[tuple[Entrant, list[tuple[Json, Mode]]]]

    @property
    def modes(self) -> list[Mode]:
        wanted = {mode for _, cells in self.wanted for _, mode in cells}
        return [mode for mode in MODES if mode in wanted]

    @property
    def result_count(self) -> int:
        return sum(len(cells) for _, cells in self.wanted)

    @property
    def rivals(self) -> list[Rival]:
        def wants(cells: list[tuple[Json, Mode]], case: Json, mode: Mode) -> bool:
            return (case, mode) in cells

        return [replace(one.rival, wants=partial(wants, cells)) for one, cells in self.wanted]


@dataclass
class Contest:
    """One contract's part of a sweep: what is known so far, and what is left to do."""

    # As it was read, whatever the plan's pass.
    folder: ContractFolder
    plan: BenchPlan
    # Whether its cases and the modes were left to the contract, which may spare a case some modes.
    is_default: bool = False
    saved: list[tuple[Entrant, Result]] = field(default_factory=list)
    measured: list[tuple[Entrant, Result]] = field(default_factory=list)
    # The results of the plan's control, which are neither ranked nor saved.
    controls: list[tuple[Entrant, Result]] = field(default_factory=list)
    # By position among the plan's `edge_problems`, and then by each edge case's digest.
    edge_results: dict[int, dict[str, EdgeResult]] = field(default_factory=dict)
    job: TimingJob | None = None

    def modes_of(self, case: Json, modes: Sequence[Mode]) -> list[Mode]:
        contract = self.folder.contract.in_pass(self.plan.problem.pass_name)
        return contract.modes_for(case, modes) if self.is_default else [*modes]


@dataclass(frozen=True)
class Sweep:
    runner: Runner
    device: Device
    # With none, only the edge cases are tried.
    modes: Sequence[Mode]
    save_dir: Path | None
    remeasures: bool
    on_step: Callable[[str], None]

    def run(self, contests: list[Contest]) -> None:
        """Give each contest its results and its reports of edge cases."""
        for contest in contests:
            self._resume(contest)
        jobs = [(contest, contest.job) for contest in contests if contest.job]
        # All kernels compile first, side by side, so that no timing waits for a compiler.
        builds = [(job.rivals, job.problem) for _, job in jobs]
        self.runner.compile_ahead(builds, self.device, self.on_step)
        self._try_edge_cases(contests)
        done, total = 0, sum(job.result_count for _, job in jobs)
        for contest, job in jobs:
            self._time(contest, job, done / total, job.result_count / total)
            done += job.result_count

    def _resume(self, contest: Contest) -> None:
        """Take the saved results that are current, and make jobs for the others."""
        plan, saved = contest.plan, []
        if self.save_dir:
            place = self.save_dir / plan.problem.name
            set_outdated_aside(place, contest.folder)
            saved = [] if self.remeasures else read_saved(place)
        current = {e.name: [*self._current(saved, e, plan.problem)] for e in plan.present}
        for position, (entrant, problem) in enumerate(plan.edge_problems):
            contest.edge_results[position] = _settled_edge_cases(current[entrant.name], problem)
        wanted, cases = [], [case.args for case in plan.problem.benchmarks]
        for entrant in plan.present:
            settled, lacking = _settled_results(current[entrant.name], self.device), []
            for case in filter(entrant.rival.supports, cases):
                for mode in contest.modes_of(case, self.modes):
                    if result := settled.get(_cell(case, mode)):
                        contest.saved.append((entrant, result))
                    else:
                        lacking.append((case, mode))
            wanted += [(entrant, lacking)] if lacking else []
        asked = [case for _, cells in wanted for case, _ in cells]
        if asked:
            problem = with_cases(plan.problem, [case for case in cases if case in asked])
            wanted += plan.control_beside([cell for _, cells in wanted for cell in cells])
            contest.job = TimingJob(problem, wanted)

    def _current(
        self, saved: list[Result | EdgeReport], entrant: Entrant, problem: Problem
    ) -> Iterator[Result | EdgeReport]:
        """Yield what is of this source, contract, software and model of device."""
        kernel, machine = entrant.rival.kernel, self.runner.machine
        if any(package_key(name) in machine.local_packages for name in kernel.packages):
            return
        subject = kernel.digest, problem.digest, self.device["name"], self.runner.software(kernel)
        for one in saved:
            digests = one["kernel"]["digest"], one["problem"]["digest"]
            if (*digests, one["device"]["name"], one["software"]) == subject:
                yield one

    def _try_edge_cases(self, contests: list[Contest]) -> None:
        """Try all in one go, so that they fill the machine. An interruption keeps those done."""
        wanted, askers = [], []
        for contest in contests:
            for position, (entrant, problem) in enumerate(contest.plan.edge_problems):
                may_reuse = entrant.is_fixed and not self.remeasures
                known = {*contest.edge_results[position]}
                if (request := EdgeRequest(entrant.rival, problem, may_reuse, known)).edge_cases:
                    wanted.append(request)
                    askers.append((contest, position))
        reports: dict[int, EdgeReport] = {}
        try:
            self.runner.try_edge_cases(wanted, self.device, self.on_step, finished=reports)
        finally:
            for contest in contests:
                own = {askers[n][1]: reports[n] for n in sorted(reports) if askers[n][0] is contest}
                for position, report in own.items():
                    contest.edge_results[position] |= {r["digest"]: r for r in report["edgeCases"]}
                self._save(contest, [*own.values()])

    def _time(self, contest: Contest, job: TimingJob, share_before: float, share: float) -> None:
        timed_steps = set()
        usual_steps = USUAL_PROCESSES * len({_cell(*one) for _, own in job.wanted for one in own})

        def tell(step: str) -> None:
            if ": timing " in step:
                timed_steps.add(step)
            share_done = share_before + share * min(1, len(timed_steps) / (usual_steps + 1))
            self.on_step(CountedStep(f"{job.problem.name}: {step}", "Timing", share_done))

        each = bench_in_groups(self.runner, job.rivals, job.problem, self.device, job.modes, tell)
        results = [
            (entrant, result)
            for (entrant, _), own in zip(job.wanted, each, strict=True)
            for result in own
        ]
        contest.controls += [one for one in results if one[0] is contest.plan.control]
        results = [one for one in results if one[0] is not contest.plan.control]
        contest.measured += results
        self._save(contest, [result for _, result in results])

    def _save(self, contest: Contest, results: list[Result] | list[EdgeReport]) -> None:
        if self.save_dir and results:
            save_results(self.save_dir / contest.plan.problem.name, results)


def _settled_results(current: list[Result | EdgeReport], device: Device) -> dict[str, Result]:
    """Return the verdict or the rankable time of each cell. A failure stands before a pass."""
    results = [one for one in current if one["format"] != REPORT_FORMAT]
    return {
        _cell(one.get("case"), one["protocol"].get("mode")): one
        for one in sorted(results, key=lambda one: blames_kernel(one["status"]))
        if one["protocol"]["version"] == PROTOCOL_VERSION
        and one["status"] not in UNSETTLED_STATUSES
        and not one["flags"]
        and not _is_another_hosts_time(one, device)
    }


def _is_another_hosts_time(result: Result, device: Device) -> bool:
    """An eager time depends on the host's CPU, so it can stand in only on its own card."""
    is_eager_time = result["status"] == "passed" and result["protocol"].get("mode") == "eager"
    return is_eager_time and result["device"]["uuid"] != device["uuid"]


def _cell(case: Json | None, mode: Mode | None) -> str:
    return json.dumps([case, mode], sort_keys=True)


def _settled_edge_cases(
    current: list[Result | EdgeReport], problem: Problem
) -> dict[str, EdgeResult]:
    """Return the worst outcome of each edge case in the problem's dtype, from any report."""
    required = {edge.digest: edge.required for edge in edge_cases_of(problem)}
    results = (
        result | {"required": required[result["digest"]]}
        for one in current
        if one["format"] == REPORT_FORMAT and one["dtype"] == problem.benchmarks[0].args["dtype"]
        for result in one["edgeCases"]
        if result["digest"] in required
    )
    return {
        one["digest"]: one
        for one in sorted(results, key=lambda one: SEVERITY.index(one["outcome"]))
        if is_settled(one)
    }
