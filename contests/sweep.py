"""Runs a local bench, of only what its saved results lack, and saves each part as it ends."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from contests.bench import BenchPlan, Entrant, with_cases
from contests.folders import ContractFolder
from contests.saved import read_saved, save_results, set_outdated_aside
from runner.client import Runner
from runner.device_use import CountedStep
from runner.edge_cases.listing import edge_cases_of
from runner.edge_cases.report import REPORT_FORMAT, EdgeReport, is_complete
from runner.result import PROTOCOL_VERSION, Device, Result, blames_kernel
from runner.spec import Json, Mode, Problem, Rival, package_key

# These blame the host or the problem, so another try may end otherwise.
UNSETTLED_STATUSES = ("unsupported", "invalid_reference")
# A job usually times each case and mode once in each of this many processes.
USUAL_PROCESSES = 3


@dataclass(frozen=True)
class TimingJob:
    """Has the cases that each entrant lacks in just these modes."""

    modes: tuple[Mode, ...]
    problem: Problem
    wanted: list[tuple[Entrant, list[Json]]]

    @property
    def result_count(self) -> int:
        return len(self.modes) * sum(len(cases) for _, cases in self.wanted)

    @property
    def rivals(self) -> list[Rival]:
        def supports(rival: Rival, cases: list[Json], case: Json) -> bool:
            is_test = any(case == test.args for test in self.problem.tests)
            return case in cases or (is_test and rival.supports(case))

        return [replace(e.rival, supports=partial(supports, e.rival, c)) for e, c in self.wanted]


@dataclass
class Contest:
    """One contract's part of a sweep: what is known so far, and what is left to do."""

    folder: ContractFolder
    plan: BenchPlan
    # Whether its cases and the modes were left to the contract, which may spare a case some modes.
    is_default: bool = False
    saved: list[tuple[Entrant, Result]] = field(default_factory=list)
    measured: list[tuple[Entrant, Result]] = field(default_factory=list)
    # By position among the plan's `edge_problems`.
    edge_reports: dict[int, EdgeReport] = field(default_factory=dict)
    jobs: list[TimingJob] = field(default_factory=list)

    def modes_of(self, case: Json, modes: Sequence[Mode]) -> list[Mode]:
        listed = (own for one, own in self.folder.case_modes if self.is_default and one == case)
        wanted = next(listed, modes)
        return [mode for mode in modes if mode in wanted]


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
        jobs = [(contest, job) for contest in contests for job in contest.jobs]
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
            for one in current[entrant.name]:
                if one["format"] == REPORT_FORMAT and _covers(one, problem):
                    contest.edge_reports[position] = one
        lacking: dict[tuple[Mode, ...], list[tuple[Entrant, list[Json]]]] = defaultdict(list)
        cases = [case.args for case in plan.problem.benchmarks]
        for entrant in plan.present:
            settled = _settled_results(current[entrant.name])
            cases_by_modes = defaultdict(list)
            for case in filter(entrant.rival.supports, cases):
                own_modes = contest.modes_of(case, self.modes)
                found = {mode: settled.get(_cell(case, mode)) for mode in own_modes}
                contest.saved += [(entrant, result) for result in found.values() if result]
                if modes := tuple(mode for mode, result in found.items() if not result):
                    cases_by_modes[modes].append(case)
            for modes, own_cases in cases_by_modes.items():
                lacking[modes].append((entrant, own_cases))
        for modes, wanted in lacking.items():
            asked = [case for case in cases if any(case in own for _, own in wanted)]
            contest.jobs.append(TimingJob(modes, with_cases(plan.problem, asked), wanted))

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
        untried = [
            (contest, position, entrant, problem)
            for contest in contests
            for position, (entrant, problem) in enumerate(contest.plan.edge_problems)
            if position not in contest.edge_reports
        ]
        wanted = [(e.rival, one, e.is_fixed and not self.remeasures) for *_, e, one in untried]
        reports: dict[int, EdgeReport] = {}
        try:
            self.runner.try_edge_cases(wanted, self.device, self.on_step, finished=reports)
        finally:
            for contest in contests:
                own = {
                    untried[n][1]: reports[n] for n in sorted(reports) if untried[n][0] is contest
                }
                contest.edge_reports |= own
                self._save(contest, [*own.values()])

    def _time(self, contest: Contest, job: TimingJob, share_before: float, share: float) -> None:
        timed_steps = set()
        usual_steps = USUAL_PROCESSES * len(job.modes) * len(job.problem.benchmarks)

        def tell(step: str) -> None:
            if ": timing " in step:
                timed_steps.add(step)
            share_done = share_before + share * min(1, len(timed_steps) / (usual_steps + 1))
            self.on_step(CountedStep(f"{job.problem.name}: {step}", "Timing", share_done))

        each = self.runner.bench(job.rivals, job.problem, self.device, job.modes, tell)
        results = [
            (entrant, result)
            for (entrant, cases), own in zip(job.wanted, each, strict=True)
            for result in own
            if result["case"] in cases
        ]
        contest.measured += results
        self._save(contest, [result for _, result in results])

    def _save(self, contest: Contest, results: list[Result] | list[EdgeReport]) -> None:
        if self.save_dir and results:
            save_results(self.save_dir / contest.plan.problem.name, results)


def _settled_results(current: list[Result | EdgeReport]) -> dict[str, Result]:
    """Return the verdict or the rankable time of each cell. A failure stands before a pass."""
    results = [one for one in current if one["format"] != REPORT_FORMAT]
    return {
        _cell(one.get("case"), one["protocol"].get("mode")): one
        for one in sorted(results, key=lambda one: blames_kernel(one["status"]))
        if one["protocol"]["version"] == PROTOCOL_VERSION
        and one["status"] not in UNSETTLED_STATUSES
        and not one["flags"]
    }


def _cell(case: Json | None, mode: Mode | None) -> str:
    return json.dumps([case, mode], sort_keys=True)


def _covers(report: EdgeReport, problem: Problem) -> bool:
    """Say whether it has the problem's dtype, and its edge cases as they are."""
    tried = [(one["digest"], one["required"]) for one in report["edgeCases"]]
    return (
        report["dtype"] == problem.benchmarks[0].args["dtype"]
        and tried == [(edge.digest, edge.required) for edge in edge_cases_of(problem)]
        and is_complete(report)
    )
