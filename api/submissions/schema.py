"""Describes the requests and answers for submissions and workers."""

from typing import Literal, TypedDict

from api.common.schema import (
    Id,
    InCohort,
    Level,
    License,
    Named,
    Primary,
    Reason,
    RunWithdrawal,
    Timestamp,
    published_as,
)

JobState = Literal["queued", "running", "done", "failed"]
SubmissionState = Literal["queued", "running", "waiting", "done"]


class WorkerDevice(TypedDict):
    kind: str
    name: str
    uuid: str
    architecture: str
    busy: bool


class FleetWorker(TypedDict):
    name: str
    alive: bool
    seenAt: Timestamp
    toolchains: list[str]
    packages: dict[str, str]
    fault: str | None
    devices: list[WorkerDevice]


class FleetJob(TypedDict):
    """`waiting` means that it is a measurement which no live worker can run."""

    id: Id
    kind: str
    implementation: str | None
    device: str | None
    model: str | None
    state: JobState
    waiting: bool
    cancelled: bool
    detail: str
    jobsAhead: int | None
    runId: Id | None
    createdAt: Timestamp


class Fleet(TypedDict):
    """`jobs` has those that run, the next that wait, and the last that ended."""

    workers: list[FleetWorker]
    jobCounts: dict[str, int]
    jobs: list[FleetJob]
    generatedAt: Timestamp


@published_as("Verdict")
class JobVerdict(InCohort):
    """A retracted run has the status `retracted`, and neither a time nor a level."""

    runId: Id
    status: str
    reason: str | None
    blamesKernel: bool
    inconclusive: bool
    primary: Primary | None
    evidence: Level | None
    rank: int | None
    doubts: list[Reason]
    retracted: RunWithdrawal | None


class CaseTally(TypedDict):
    """Counts a job's results for a contract's kernel, which are one for each case and mode.

    `passed` and the ranks leave out those that were `retracted`. A result is `contested` if it has
    a rank beside a rival, and a tie for first is among the `wins`.
    """

    results: int
    passed: int
    retracted: int
    contested: int
    wins: int
    bestRank: int | None
    summary: str
    # The contract's grid, with this kernel in it.
    gridPath: str


class SubmissionJob(FleetJob):
    """Where `cases` sums up many runs, `run` is a failure among them, or else the first."""

    run: JobVerdict | None
    cases: CaseTally | None


@published_as("Submission")
class SubmissionDossier(TypedDict):
    """`waiting` means that no live worker can run what is left."""

    id: Id
    url: str
    implementation: Named
    operation: Named
    previous: Named | None
    license: License
    sourceAvailable: bool
    unavailableReason: str | None
    state: SubmissionState
    jobs: list[SubmissionJob]


class StoredSubmission(SubmissionDossier):
    """A revision that was not `created` may have been `corrected`, or had a job `queued`."""

    created: bool
    corrected: bool
    queued: bool


class TakenDown(TypedDict):
    files: list[str]
    implementations: list[str]
