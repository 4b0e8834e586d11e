"""The result file: what one measurement found. `docs/formats.md` describes it for readers."""

from typing import Literal, TypedDict

from runner.spec import Json, RankingBy

RESULT_FORMAT: Literal["kernelproof-result"] = "kernelproof-result"
RESULT_VERSION: Literal[1] = 1

# Raise this when a change moves the numbers: it opens new cohorts.
PROTOCOL_VERSION = 1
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
]

# Outcomes that say something about the worker or the problem, and nothing about the kernel.
BLAMELESS_STATUSES = frozenset({"unsupported", "invalid_reference", "weak_workload"})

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


class Protocol(TypedDict):
    harness: str
    version: int
    timer: str
    cache: str
    precision: Precision


class KernelIdentity(TypedDict):
    digest: str
    entry: str


class ProblemIdentity(TypedDict):
    name: str
    digest: str
    rankingBy: RankingBy


class Flag(TypedDict):
    """A reason to keep a passed run out of the ranks."""

    code: Literal["below_floor", "disturbed"]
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
