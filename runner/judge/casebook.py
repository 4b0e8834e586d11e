"""What the judge has learnt of a job's cases, and how much shared memory each needs."""

from runner.backends.base import Backend
from runner.formats.base import Oracle
from runner.job import RunnerJob
from runner.judge.controls import study_case
from runner.judge.draws import Draw
from runner.judge.facts import CaseFacts
from runner.judge.progress import JudgeProgress, by_case
from runner.judge.staging import ArenaLayout, LoopShape, arena_bytes
from runner.spec import Case


class Casebook:
    def __init__(
        self, job: RunnerJob, oracle: Oracle, backend: Backend, progress: JudgeProgress
    ) -> None:
        self._job = job
        self._oracle = oracle
        self._backend = backend
        self._progress = progress
        # By their positions among the problem's tests, and among its benchmarks.
        self.tests: dict[int, CaseFacts] = {}
        self.empty_cases: dict[int, CaseFacts] = {}
        self._static_bytes: dict[int, int] = {}

    def study(self, case: Case, *, with_controls: bool) -> CaseFacts:
        self._progress.case = case
        self._backend.leave_room()
        facts = study_case(self._oracle, case, with_controls=with_controls)
        if self._job.purpose.shares_gpu:
            # Other such jobs share the GPU, and the reference's work is not needed again.
            self._backend.leave_room(max_cached_share=0)
        self._static_bytes[id(facts)] = ArenaLayout(self._oracle.static_inputs(case)).end_bytes
        return facts

    def all_facts(self) -> list[CaseFacts]:
        timed = [cells[0].facts for cells in by_case(self._progress.alive()) if cells[0].is_studied]
        return [*self.tests.values(), *self.empty_cases.values(), *timed]

    def draw(self, facts: CaseFacts) -> Draw:
        return Draw(self._oracle, facts, self._oracle.generate(facts.case))

    def arena_bytes(self, facts: CaseFacts, loop: LoopShape | None) -> int:
        return arena_bytes(facts, self._static_bytes[id(facts)], loop)

    def loop_shape(self, facts: CaseFacts, max_calls: int) -> LoopShape:
        l2_bytes = self._job.device["l2Bytes"] or 0
        return LoopShape.of(facts, self._static_bytes[id(facts)], l2_bytes, max_calls)
