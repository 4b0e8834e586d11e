"""The result file: what one measurement found. `docs/formats.md` describes it for readers."""

from typing import Literal, NotRequired, TypedDict

from runner.spec import Json, Mode, Pass, RankingBy

RESULT_FORMAT: Literal["kernelproof-result"] = "kernelproof-result"
RESULT_VERSION: Literal[1] = 1

# Raise this when a change moves the numbers: it opens new cohorts.
PROTOCOL_VERSION = 2
HARNESS = "kernelproof-runner"

Status = Literal[
    "passed",
    "incorrect_shape",
    "incorrect_dtype",
    "incorrect_numerical",
    "compile_error",
    "runtime_error",
    "illegal_address",
    "out_of_memory",
    "crashed",
    "timeout",
    "resource_exceeded",
    "policy_violation",
    "timer_mismatch",
    "unsupported",
    "invalid_reference",
    "weak_workload",
    "not_capturable",
]

# Outcomes that do not say that the kernel is wrong.
BLAMELESS_STATUSES = frozenset(
    {"unsupported", "invalid_reference", "weak_workload", "not_capturable"}
)
# These show a fault that a kernel has even on the days when it passes.
WRONG_ANSWERS = ("incorrect_shape", "incorrect_dtype", "incorrect_numerical", "illegal_address")

Precision = Literal["full", "reduced", "unknown"]


def blames_kernel(status: str) -> bool:
    return status != "passed" and status not in BLAMELESS_STATUSES


class Verdict(Exception):
    """Ends a measurement with a status other than `passed`."""

    def __init__(self, status: Status, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason
        self.log = log


class Device(TypedDict):
    kind: Literal["cuda", "cpu"]
    name: str
    uuid: str
    architecture: str
    driver: str | None
    memoryBytes: int | None
    l2Bytes: int | None
    maxClockMhz: int | None
    peakBytesPerSecond: float | None


class Software(TypedDict):
    python: str
    torch: str
    cuda: str | None
    triton: str | None
    # The version of each package that the kernel names.
    packages: NotRequired[dict[str, str]]
    # The same for the compilers that it names.
    compilers: NotRequired[dict[str, str]]


# A forward result has no `pass`. Python has taken that word, so no class can declare it.
OfPass = TypedDict("OfPass", {"pass": NotRequired[Pass]})


class Protocol(OfPass):
    harness: str
    version: int
    timer: str
    cache: str
    precision: Precision
    # Version 1 has none, and means `device`.
    mode: NotRequired[Mode]


class KernelIdentity(TypedDict):
    digest: str
    entry: str


class ProblemIdentity(TypedDict):
    name: str
    digest: str
    rankingBy: RankingBy


class Flag(TypedDict):
    """A reason to keep a passed run out of the ranks."""

    code: Literal["below_floor", "disturbed", "noisy"]
    reason: str


class Ceilings(TypedDict):
    """What this card reached in this job."""

    bytesPerSecond: float | None
    flopsPerSecond: float | None


class Telemetry(TypedDict):
    smClockMhz: list[int]
    memoryClockMhz: list[int]
    temperatureC: list[int]
    throttleReasons: list[str]
    otherProcesses: int


class Score(TypedDict):
    valueNs: float
    lowNs: float
    highNs: float


class CaseResult(TypedDict):
    args: Json
    medianNs: float
    lowNs: float
    highNs: float
    samplesNs: list[list[int]]
    waitMedianNs: float
    waitSamplesNs: list[list[int]]
    judgeBoundNs: int
    referenceNs: float
    speedup: float
    bytesMoved: int
    gbPerSecond: float | None
    flops: int | None
    tflopsPerSecond: float | None
    shareOfLimit: float | None
    floorNs: float | None
    relativeError: float | None
    # How long the witness saw the device at work in one call.
    busyNs: NotRequired[float | None]
    # One call of a steady Python loop.
    eagerNs: NotRequired[float | None]
    # The most GPU memory that a call holds beyond its inputs.
    peakBytes: NotRequired[int | None]


class Witness(TypedDict):
    """Whether the device's own counters bore the times out, and why they could not be read."""

    witnessed: bool
    reason: str | None


FailureKind = Literal[
    "compile_error",
    "illegal_address",
    "out_of_memory",
    "non_finite",
    "mismatch",
    "timeout",
    "exception",
    "crash",
    "limit",
    "rule",
    "environment",
    "problem",
    "capture",
]
SanitizerOutcome = Literal["found", "clean", "not_installed", "failed", "skipped"]


class Statistics(TypedDict):
    """A tensor's values. The first four fields are of its finite elements, or else None."""

    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    zeros: int
    nans: int
    infinities: int


class TensorInput(TypedDict):
    name: str
    shape: list[int]
    dtype: str
    stride: list[int]
    device: str
    contiguous: bool
    isOutputBuffer: bool
    statistics: Statistics | None


class ScalarInput(TypedDict):
    name: str
    value: str


class Element(TypedDict):
    """One wrong element of an output. Its values are text, because JSON has no NaN."""

    index: list[int]
    got: str
    expected: str


class Difference(TypedDict):
    name: str
    shape: list[int]
    elements: int
    wrong: int
    unwritten: int
    nonFinite: int
    absoluteTolerance: float
    relativeTolerance: float
    first: Element
    worst: Element
    # For each dimension, the lowest and the highest index of a wrong element.
    region: list[list[int]]


class FailedCall(TypedDict):
    case: Json
    reason: str
    isSmallest: bool
    earlierCallsPassed: int
    tensors: list[TensorInput]
    scalars: list[ScalarInput]
    differences: list[Difference]


class Location(TypedDict):
    file: str
    line: int
    source: str | None


class SanitizerReport(TypedDict):
    outcome: SanitizerOutcome
    summary: str
    kernel: str | None
    location: Location | None
    report: str


class Diagnosis(TypedDict):
    kind: FailureKind
    title: str
    lookFirst: str
    location: Location | None
    call: FailedCall | None
    passedCases: list[Json]
    sanitizer: SanitizerReport | None
    reproduce: str | None


class Result(TypedDict):
    format: Literal["kernelproof-result"]
    version: Literal[1]
    status: Status
    reason: str | None
    failedCase: Json | None
    log: str
    kernel: KernelIdentity
    problem: ProblemIdentity
    protocol: Protocol
    device: Device
    software: Software
    isolation: Literal["namespaces", "none"]
    startedAt: str
    wallSeconds: float
    checks: list[str]
    flags: list[Flag]
    ceilings: Ceilings
    telemetry: Telemetry | None
    score: Score | None
    cases: list[CaseResult]
    # None for a run that passed. The first release's files lack it.
    diagnosis: NotRequired[Diagnosis | None]
    witness: NotRequired[Witness]
    # A contract's result is about this one case, even where a test failed.
    case: NotRequired[Json]
    # The positions of the problem's benchmarks that have no elements, and so are not in `cases`.
    emptyCases: NotRequired[list[int]]


def pass_of(stated: OfPass) -> Pass:
    return stated.get("pass", "forward")


def of_pass(name: Pass) -> OfPass:
    return {} if name == "forward" else {"pass": name}


def case_positions(result: Result) -> list[int]:
    """Return the position of each of the result's cases among the problem's benchmarks."""
    empty = set(result.get("emptyCases", []))
    count = len(result["cases"])
    return [position for position in range(count + len(empty)) if position not in empty][:count]
