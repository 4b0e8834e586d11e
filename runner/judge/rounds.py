"""Runs the kernels, in rounds of fresh processes, until each cell has its samples or fails."""

from contextlib import closing, suppress
from functools import partial

from runner.backends.base import Backend
from runner.formats.base import Oracle
from runner.job import RunnerJob
from runner.judge.casebook import Casebook
from runner.judge.cases import MeasuredCell
from runner.judge.distribution import check_distribution
from runner.judge.entrants import JudgedKernel
from runner.judge.progress import JudgeProgress, blaming_the_problem, by_case
from runner.judge.remote import RemoteCandidate
from runner.judge.session import Session
from runner.judge.turns import Sampler
from runner.judge.witness import RemoteWitness
from runner.result import Verdict
from runner.sampling import SHORT_KERNEL_NS, SamplingPlan, in_order_of_round
from runner.sandbox.compile_cache import CUT_OFF_STATUSES
from runner.spec import Json, Mode

# The statuses of an error that a kernel raises for sizes that it does not take.
REFUSALS = ("runtime_error", "compile_error", "unsupported")
CALLS_PER_TEST = 2
EAGER_CONTEXT_CALLS = 12


class Rounds:
    def __init__(
        self,
        job: RunnerJob,
        plan: SamplingPlan,
        entrants: list[JudgedKernel],
        oracle: Oracle,
        backend: Backend,
        witness: RemoteWitness,
        casebook: Casebook,
        progress: JudgeProgress,
    ) -> None:
        self._job = job
        self._plan = plan
        self._entrants = entrants
        self._oracle = oracle
        self._backend = backend
        self._witness = witness
        self._casebook = casebook
        self._progress = progress
        # The kernels and cases whose random outputs, if they have any, were compared in bulk.
        self._distributions_checked: set[tuple[JudgedKernel, int]] = set()

    def run(self) -> None:
        if not self._progress.cells and self._job.purpose.has_one_verdict:
            # With nothing to time there is no round, and the tests still have to run.
            self._test(self._entrants[0])
        for number in range(1, self._plan.max_processes + 1):
            if cells := [cell for cell in self._progress.alive() if not self._is_settled(cell)]:
                self._run_round(number, cells)

    def compile(self) -> Json:
        """Call the kernel once on each case. Whatever fails will fail again when it is measured."""
        (entrant,) = self._entrants
        session = self._session_of(entrant)
        for facts in self._casebook.all_facts():
            try:
                session.set_up(facts)
                session.call_unchecked(self._casebook.draw(facts))
            except Verdict as verdict:
                if verdict.status in (*CUT_OFF_STATUSES, "out_of_memory"):
                    raise
                if not session.is_fit():
                    break
            self._backend.leave_room(max_cached_share=0)
        return {"status": "passed"}

    def begin_loading(self) -> None:
        """Load every rival in all its processes at once, since importing a library is slow."""
        self._progress.turn_to(None, "Loading the kernels")
        for entrant in self._entrants:
            with self._progress.blaming(*self._progress.alive(entrant)):
                for _ in range(self._plan.min_processes if self._progress.alive(entrant) else 0):
                    entrant.loaded.append(self._calibrated_session(entrant))
        for entrant in self._entrants:
            for session in entrant.loaded:
                session.begin_load(entrant.kernel.entry)

    def finish_loading(self) -> None:
        for entrant in self._entrants:
            # One failure is enough. A kernel that hangs would use up a time-out in each process.
            with self._progress.blaming(*self._progress.alive(entrant)):
                for session in entrant.loaded:
                    session.finish_load()
            while entrant.loaded and not self._progress.alive(entrant):
                entrant.loaded.pop().close()
        for entrant in self._entrants:
            entrant.remotes[0].freeze()

    def _run_round(self, number: int, cells: list[MeasuredCell]) -> None:
        """Give each cell the samples of one more process."""
        self._oracle.forget_static_inputs()
        for entrant in dict.fromkeys(cell.entrant for cell in cells):
            with self._progress.blaming(*self._progress.alive(entrant)):
                self._progress.turn_to(None, f"Process {number}: loading {entrant.kernel.name}")
                session = self._session_of(entrant)
                if self._should_tune_again(entrant):
                    session.forget_tuning()
        if number == 1:
            self._make_first_calls(cells)
        cases = by_case(cells)
        if self._job.purpose.has_rivals:
            cases = in_order_of_round(cases, number)
        # The device mode comes last, since its timer slows the launches of a loop.
        loop_modes: list[Mode] = [mode for mode in self._job.modes if mode != "device"]
        device_modes: list[Mode] = ["device"] if "device" in self._job.modes else []
        for modes in (loop_modes, device_modes):
            for case_cells in cases:
                for mode in modes:
                    chosen = [c for c in case_cells if c.mode == mode and c.failure is None]
                    with self._progress.blaming(*chosen):
                        self._sample(number, chosen)
        sessions = [entrant.session for entrant in self._entrants if entrant.session]
        for session in sessions:
            session.kill()
        for entrant in self._entrants:
            entrant.end_session()

    def _should_tune_again(self, entrant: JudgedKernel) -> bool:
        """A tuner can hardly tell a short kernel's settings apart, so users get different ones."""
        samples = (one for cell in self._progress.alive(entrant) for one in cell.samples_ns)
        is_short = any(min(samples_ns) < SHORT_KERNEL_NS for samples_ns in samples)
        return is_short and entrant.has_time_to_tune_again

    def _make_first_calls(self, cells: list[MeasuredCell]) -> None:
        """Run the tests, and read the memory before any graph leaves its workspaces behind."""
        steps = [self._test_each, self._measure_each_memory]
        # A tuner may keep its first choice for other sizes, and no test's odd size should make it.
        # A job with one verdict tests first all the same, since a small failure is easier to read.
        for step in reversed(steps) if self._job.purpose.has_rivals else steps:
            step([cell for cell in cells if cell.failure is None])

    def _test_each(self, cells: list[MeasuredCell]) -> None:
        for entrant in dict.fromkeys(cell.entrant for cell in cells):
            with self._progress.blaming(*self._progress.alive(entrant)):
                self._test(entrant)

    def _measure_each_memory(self, cells: list[MeasuredCell]) -> None:
        if self._job.purpose.is_ranked and self._job.device["kind"] == "cuda":
            for case_cells in by_case(cells):
                with self._progress.blaming(*case_cells):
                    self._measure_memory(case_cells)

    def _measure_memory(self, cells: list[MeasuredCell]) -> None:
        facts = cells[0].facts
        self._progress.turn_to(facts.case, f"Process 1: testing {facts.case.label}")
        draws = self._casebook.draw(facts), self._casebook.draw(facts)
        for entrant in dict.fromkeys(cell.entrant for cell in cells):
            own = [cell for cell in cells if cell.entrant is entrant]
            with self._progress.blaming(*own):
                session, entrant.set_up_for = self._session_of(entrant), None
                peak_bytes = session.peak_bytes(*draws)
                session.put_away()
                for cell in own:
                    cell.peak_bytes = peak_bytes

    def _test(self, entrant: JudgedKernel) -> None:
        session = self._session_of(entrant)
        tests = [self._casebook.tests[n] for n in entrant.kernel.tests]
        empty = self._casebook.empty_cases
        tests += [empty[n] for n in entrant.kernel.benchmarks if n in empty]
        for facts in tests:
            self._progress.turn_to(facts.case, f"Process 1: testing {facts.case.label}")
            try:
                session.set_up(facts)
                for _ in range(CALLS_PER_TEST):
                    session.test(self._casebook.draw(facts))
            except Verdict as verdict:
                if not (self._may_refuse_tests and verdict.status in REFUSALS and session.is_fit()):
                    raise

    @property
    def _may_refuse_tests(self) -> bool:
        """A contract's kernel may refuse an odd size. The edge case `odd_sizes` shows that."""
        return self._job.problem.format == "contract" and self._job.purpose.is_ranked

    def _sample(self, number: int, cells: list[MeasuredCell]) -> None:
        if not cells:
            return
        facts, mode = cells[0].facts, cells[0].mode
        max_calls = self._plan.max_loop_calls
        loop = None if mode == "device" else self._casebook.loop_shape(facts, max_calls)
        step = f"Process {number}: timing {facts.case.label}" + f", {mode}" * (mode != "device")
        self._progress.turn_to(facts.case, step)
        sessions = {}
        for cell in cells:
            with self._progress.blaming(cell):
                session = self._session_of(cell.entrant)
                if mode == "graph" and number == 1:
                    self._require_process_to_lose(cell.entrant)
                if mode == "device":
                    session.start_timer()
                if cell.entrant.set_up_for != (cell.position, loop):
                    session.set_up(facts, loop)
                    cell.entrant.set_up_for = (cell.position, loop)
                if (cell.entrant, cell.position) not in self._distributions_checked:
                    check_distribution(self._oracle, facts, session.test)
                    self._distributions_checked.add((cell.entrant, cell.position))
                sessions[cell] = session
        blaming, is_ranked = self._progress.blaming, self._job.purpose.is_ranked
        sampler = Sampler(self._oracle, self._plan, self._witness, blaming, loop, is_ranked)
        sampler.sample(sessions, partial(self._progress.tell, step, sampled=cells[0].position))

    def _require_process_to_lose(self, entrant: JudgedKernel) -> None:
        """Skip a graph capture that might end a process which the other modes still need."""
        failures = [c.failure for c in self._progress.cells if c.entrant is entrant and c.failure]
        has_failed = any(failure["status"] == "not_capturable" for failure in failures)
        if has_failed and len(entrant.loaded) + len(entrant.unused) < self._plan.min_processes:
            raise Verdict("unsupported", "It was not tried, after captures of other cases failed.")

    def add_eager_times(self) -> None:
        """Time each case in a Python loop too. That is only context, so a failure is ignored."""
        if not self._job.wants_eager_time:
            return
        (entrant,) = self._entrants
        self._progress.turn_to(None, "Timing a loop of calls")
        with suppress(Verdict), closing(self.new_session(entrant.take_remote())) as session:
            loops = [
                self._casebook.loop_shape(cell.facts, EAGER_CONTEXT_CALLS)
                for cell in self._progress.cells
            ]
            pairs = list(zip(self._progress.cells, loops, strict=True))
            session.min_arena_bytes = max(
                self._casebook.arena_bytes(c.facts, loop) for c, loop in pairs
            )
            session.load(entrant.kernel.entry)
            for cell, loop in pairs:
                with blaming_the_problem():
                    session.set_up(cell.facts, loop)
                    session.prime(self._casebook.draw(cell.facts), "eager", loop)
                    draws = [self._casebook.draw(cell.facts) for _ in range(loop.calls + 1)]
                    cell.eager_ns = session.loop(
                        draws, "eager", loop, 0, with_error=False
                    ).device_ns

    def _session_of(self, entrant: JudgedKernel) -> Session:
        """Return the session in use. After a crash, or in a new round, that is a fresh process."""
        if entrant.session is None:
            if entrant.loaded:
                entrant.session = entrant.loaded.pop(0)
            else:
                entrant.session = self._calibrated_session(entrant)
                entrant.session.load(entrant.kernel.entry)
            entrant.session.min_arena_bytes = self._largest_arena_bytes(entrant)
        return entrant.session

    def _calibrated_session(self, entrant: JudgedKernel) -> Session:
        session = self.new_session(entrant.take_remote())
        # Only the device mode is held against the judge's clock.
        if not self._job.purpose.is_ranked or "device" not in self._job.modes:
            return session
        if self._job.modes == ["device"]:
            session.start_timer()
        # The largest case leaves caches the coldest, but would be slow to stage for many rivals.
        choose = max if self._job.purpose.has_score else min
        facts = choose(self._casebook.all_facts(), key=lambda one: one.arena_bytes)
        session.calibrate(self._casebook.draw(facts))
        return session

    def new_session(self, remote: RemoteCandidate) -> Session:
        return Session(remote, self._backend, self._oracle, self._progress.recorder)

    def _largest_arena_bytes(self, entrant: JudgedKernel) -> int:
        sizes_bytes = [
            self._casebook.arena_bytes(facts, None) for facts in self._casebook.all_facts()
        ]
        for cell in self._progress.alive(entrant):
            if cell.mode != "device":
                loop = self._casebook.loop_shape(cell.facts, self._plan.max_loop_calls)
                sizes_bytes.append(self._casebook.arena_bytes(cell.facts, loop))
        return max(sizes_bytes)

    def _is_settled(self, cell: MeasuredCell) -> bool:
        return self._plan.has_enough_processes(cell.samples_ns, is_scored=cell.is_scored)
