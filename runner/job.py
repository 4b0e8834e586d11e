"""One job, as the client describes it to the runner's processes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from runner.edge_cases.listing import EdgeCase
from runner.options import within_options
from runner.result import Device
from runner.spec import Entry, Json, Mode, Problem, Rival
from runner.trial import MAX_NSIGHT_REPORT_BYTES


@dataclass(frozen=True)
class Purpose:
    """What a job is for, and all that the runner does differently because of that."""

    name: str
    # Beyond the sampling plan's: for crashes, an eager time, a diagnosis or Nsight Compute.
    spare_processes: int
    # The first failure ends the job, and is diagnosed.
    has_one_verdict: bool = False
    # Its times may be ranked, so it has the controls, the witness and telemetry.
    is_ranked: bool = False
    # Its cases add up to one score, by the problem's formula.
    has_score: bool = False
    # Each kernel, case and mode gets a result of its own, and a limit ends no other's.
    has_rivals: bool = False
    # Each kernel keeps what it compiles, since it will be measured again unchanged.
    keeps_caches: bool = False
    # Other jobs use the GPU at the same time.
    shares_gpu: bool = False
    # Its tests are enough for a verdict, when no case has anything to time.
    may_only_test: bool = False
    # The largest report of Nsight Compute's that a candidate may send.
    report_bytes: int = 0


SUITE = Purpose("suite", 1, has_one_verdict=True, is_ranked=True, has_score=True)
RIVALS = Purpose("rivals", 2, is_ranked=True, has_rivals=True, keeps_caches=True)
COMPILE = Purpose("compile", 0, keeps_caches=True, shares_gpu=True)
EDGE_CASES = Purpose("edge_cases", 0, keeps_caches=True, shares_gpu=True)
QUICK = Purpose("quick", 2, has_one_verdict=True, may_only_test=True)
PROFILE = Purpose("profile", 1, has_one_verdict=True, report_bytes=MAX_NSIGHT_REPORT_BYTES)


@dataclass(frozen=True)
class JobKernel:
    name: str
    entry: Entry
    # Positions, among the problem's tests and benchmarks, of those that it is to run.
    tests: list[int]
    benchmarks: list[int]
    condition: str | None
    # Each benchmark's position with each mode that it is timed in.
    cells: list[tuple[int, Mode]]

    @classmethod
    def of(cls, rival: Rival, problem: Problem, modes: Sequence[Mode]) -> "JobKernel":
        rival = within_options(rival, problem)
        tests, benchmarks = (
            [position for position, case in enumerate(cases) if rival.supports(case.args)]
            for cases in (problem.tests, problem.benchmarks)
        )
        cells = [
            (position, mode)
            for position in benchmarks
            for mode in modes
            if rival.wants(problem.benchmarks[position].args, mode)
        ]
        benchmarks = [*dict.fromkeys(position for position, _ in cells)]
        return cls(rival.name, rival.kernel.entry, tests, benchmarks, rival.condition, cells)


@dataclass(frozen=True)
class RunnerJob:
    purpose: Purpose
    problem: Problem
    kernels: list[JobKernel]
    modes: list[Mode]
    device: Device
    edge_cases: list[EdgeCase] = field(default_factory=list)

    @property
    def wants_eager_time(self) -> bool:
        """Whether a loop of calls is timed as well, for context."""
        return self.purpose.has_score and self.modes == ["device"] and self.device["kind"] == "cuda"

    def to_json(self) -> Json:
        return asdict(self) | {"problem": self.problem.to_json()}

    @classmethod
    def from_json(cls, fields: Json) -> "RunnerJob":
        kernels = [JobKernel(**k | {"entry": Entry(**k["entry"])}) for k in fields["kernels"]]
        problem = Problem.from_json(fields["problem"], files={})
        purpose, edges = Purpose(**fields["purpose"]), [EdgeCase(**e) for e in fields["edge_cases"]]
        return cls(purpose, problem, kernels, fields["modes"], fields["device"], edges)


def kernel_role(position: int) -> str:
    """Return the name of the sandbox's folder for one of a job's kernels."""
    return f"kernel-{position}"
