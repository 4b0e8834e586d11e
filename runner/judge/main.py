"""Takes a job from checking its problem, through rounds of fresh processes, to its findings."""

import os
import traceback
from collections.abc import Sequence
from pathlib import Path

from runner.backends import BACKENDS
from runner.diagnosis.postmortem import Postmortem
from runner.edge_cases.judging import EdgeJudge
from runner.formats import FORMATS
from runner.formats.base import Oracle
from runner.job import EDGE_CASES, RunnerJob
from runner.judge.casebook import Casebook
from runner.judge.cases import MeasuredCell, time_reference
from runner.judge.controls import choose_seed_range
from runner.judge.entrants import JudgedKernel
from runner.judge.findings import passed_findings
from runner.judge.progress import JudgeProgress, blaming_the_problem, by_case
from runner.judge.rounds import Rounds
from runner.judge.witness import RemoteWitness
from runner.profiling.profiler import profile_case
from runner.result import Verdict, blames_kernel
from runner.sampling import interquartile_mean
from runner.sandbox.channel import Channel, ChannelClosed
from runner.sandbox.namespaces import Sandbox
from runner.spec import Json, scored
from runner.trial import RoughTime


def main(
    sandbox: Sandbox,
    job: RunnerJob,
    monitor: Channel,
    witness: RemoteWitness,
    room_locks: Sequence[int],
) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = job.device["uuid"] if job.device["kind"] == "cuda" else ""
    judge = Judge(sandbox, job, monitor, witness)
    scratch = sandbox.confine("judge")
    # References that ask for deterministic matrix products fail without it.
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    try:
        findings = judge.run(scratch / "problem", room_locks)
    except Verdict as verdict:
        findings = judge.progress.failure(verdict, judge.entrants[0])
        # From here on nothing can change the verdict, not even the judge's death.
        monitor.send({"verdict": findings})
        if blames_kernel(verdict.status) and job.purpose.has_one_verdict:
            judge.investigate()
    finally:
        for remote in (remote for entrant in judge.entrants for remote in entrant.remotes):
            remote.kill()
    monitor.send({"findings": findings})


class Judge:
    def __init__(
        self, sandbox: Sandbox, job: RunnerJob, monitor: Channel, witness: RemoteWitness
    ) -> None:
        self._job = job
        self._problem = job.problem
        self._monitor, self._witness = monitor, witness
        self._plan = BACKENDS[job.device["kind"]].plan
        if job.purpose.has_rivals:
            self._plan = self._plan.for_rivals()
        elif not job.purpose.is_ranked:
            self._plan = self._plan.for_one_process()
        # This many of each kernel's processes open the device while the problem is checked.
        self._early_processes = self._plan.min_processes + job.wants_eager_time
        processes = self._plan.max_processes + job.purpose.spare_processes
        # Each edge case may crash one. On a GPU that others share, it then gets a second try.
        processes += len(job.edge_cases) * (2 if job.device["kind"] == "cuda" else 1)
        self.entrants = [
            JudgedKernel(sandbox, job, n, processes, monitor) for n in range(len(job.kernels))
        ]
        cells = [
            MeasuredCell(entrant, position, mode)
            for entrant in self.entrants
            for position, mode in entrant.kernel.cells
        ]
        self.progress = JudgeProgress(job, monitor, cells)
        self._reference_ns: dict[int, float] = {}

    def run(self, folder: Path, room_locks: Sequence[int]) -> Json:
        for entrant in self.entrants:
            for remote in entrant.remotes:
                remote.wait_until_confined()
            for remote in entrant.remotes[: self._early_processes]:
                remote.begin_start()
        self.progress.tell("Checking the problem")
        self._open_device()
        with blaming_the_problem():
            if self._job.purpose == EDGE_CASES:
                return self._try_edge_cases(folder, room_locks)
            kind = FORMATS[self._problem.oracle_name]
            self._oracle: Oracle = kind(self._problem, folder, self._backend.torch_device)
            self._casebook = Casebook(self._job, self._oracle, self._backend, self.progress)
            self._rounds = Rounds(
                self._job,
                self._plan,
                self.entrants,
                self._oracle,
                self._backend,
                self._witness,
                self._casebook,
                self.progress,
            )
            self._study_tests()
            # The rivals load while the judge studies. They are calibrated first, on a test.
            loads_early = self._job.purpose.has_rivals and bool(self._casebook.tests)
            if loads_early:
                self._rounds.begin_loading()
            self._study_cases()
            if self._job.purpose.has_rivals:
                if not loads_early:
                    self._rounds.begin_loading()
                self._rounds.finish_loading()
            match self._job.purpose.name:
                case "compile":
                    return self._rounds.compile()
                case "quick":
                    return self._check_quickly()
                case "profile":
                    return self._profile()
            self._time_references()
            self._rounds.run()
            self._rounds.add_eager_times()
        self.progress.recorder.clear()
        if self._job.purpose.has_score:
            empty = list(self._casebook.empty_cases)
            return self._findings(self.progress.cells) | ({"emptyCases": empty} if empty else {})
        return {
            "cells": [
                {"kernel": cell.entrant.position, "case": cell.position, "mode": cell.mode}
                | (cell.failure or self._findings([cell]))
                for cell in self.progress.cells
            ]
        }

    def investigate(self) -> None:
        """Tell the monitor more about a failed call, if it was a call that failed."""
        if (attempt := self.progress.recorder.failed) is None:
            return
        (entrant,) = self.entrants
        spares = entrant.spare_sessions(self._rounds.new_session)
        entry = entrant.kernel.entry
        postmortem = Postmortem(
            self._oracle, entry, self.progress.recorder, spares, self.progress.tell
        )
        try:
            entrant.end_session()
            postmortem.run(attempt, self._casebook.all_facts(), entrant.log)
        except ChannelClosed:
            raise
        except Exception:
            # What was found until now has been sent.
            traceback.print_exc()

    def _try_edge_cases(self, folder: Path, room_locks: Sequence[int]) -> Json:
        (kernel,), results = self.entrants, []
        judge = EdgeJudge(self._job, kernel, self._backend, self.progress, folder, room_locks)
        for result in judge.results():
            results.append(result)
            # The monitor keeps them, whatever becomes of the job.
            self._monitor.send({"edgeCases": results})
        return {"status": "passed"}

    def _check_quickly(self) -> Json:
        self._rounds.run()
        times = [
            RoughTime(args=cell.facts.case.args, roughNs=interquartile_mean(cell.samples_ns[0]))
            for cell in self.progress.cells
        ]
        return {"status": "passed", "roughTimes": times}

    def _profile(self) -> Json:
        (cell,) = self.progress.cells
        sessions = cell.entrant.spare_sessions(self._rounds.new_session)
        is_on_gpu = self._job.device["kind"] == "cuda"
        found = profile_case(
            cell, sessions, self._casebook, self._plan, self.progress, is_on_gpu=is_on_gpu
        )
        return {"status": "passed", **found}

    def _open_device(self) -> None:
        try:
            self._backend = BACKENDS[self._job.device["kind"]](self._job.device)
        except (OSError, RuntimeError, AssertionError) as error:
            cause = str(error).partition("\n")[0]
            raise Verdict(
                "unsupported", f"This worker could not open the device: {cause}"
            ) from None

    def _study_tests(self) -> None:
        problem, kernels = self._problem, self._job.kernels
        self.progress.case = [*problem.tests, *problem.benchmarks][0]
        choose_seed_range(self._oracle, self.progress.case)
        for position in sorted({position for kernel in kernels for position in kernel.tests}):
            self._casebook.tests[position] = self._casebook.study(
                problem.tests[position], with_controls=False
            )

    def _study_cases(self) -> None:
        problem = self._problem
        for cells in by_case(self.progress.alive()):
            case = problem.benchmarks[cells[0].position]
            with self.progress.blaming(*cells):
                facts = self._casebook.study(case, with_controls=self._job.purpose.is_ranked)
                for cell in cells:
                    cell.facts = facts
        # A case with no elements is checked, and has no time to score.
        if empty := [cell for cell in self.progress.alive() if cell.facts.is_empty]:
            self._casebook.empty_cases = {cell.position: cell.facts for cell in empty}
            self.progress.cells = [cell for cell in self.progress.cells if cell not in empty]
            if not self.progress.cells and not self._job.purpose.may_only_test:
                raise Verdict("weak_workload", "No case of the problem has any elements.")
        timed = self.progress.cells
        counted = scored(timed, problem.ranking_by) if self._job.purpose.has_score else timed
        for cell in timed:
            cell.is_scored = cell in counted
            cell.budget_s = self._plan.budget_s(is_scored=cell.is_scored, scored_cases=len(counted))

    def _time_references(self) -> None:
        # Opening a device disturbs it, so that must be over before anything is timed.
        for entrant in self.entrants:
            with self.progress.blaming(*self.progress.alive(entrant)):
                for remote in entrant.remotes[: self._early_processes]:
                    remote.finish_start()
        self.progress.tell("Timing the reference")
        self._backend.start_timer()
        self._ceilings = self._backend.measure_ceilings(with_flops=bool(self._problem.flops))
        for cell, *others in by_case(self.progress.alive()):
            self.progress.case = cell.facts.case
            with self.progress.blaming(cell, *others):
                time_ns = time_reference(self._oracle, cell.facts, self._backend)
                self._reference_ns[cell.position] = time_ns
        self._backend.stop_timer()
        self._backend.leave_room(max_cached_share=0)

    def _findings(self, cells: Sequence[MeasuredCell]) -> Json:
        device, results = self._job.device, []
        for cell in cells:
            reference_ns = self._reference_ns[cell.position]
            results.append(cell.summary(self._oracle, device, self._ceilings, reference_ns))
        fault = self._witness.fault
        return passed_findings(cells, results, self._oracle, device, self._ceilings, fault)
