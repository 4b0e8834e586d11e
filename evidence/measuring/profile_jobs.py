"""Queues and runs the jobs that profile one case of a stored run."""

from dataclasses import replace
from typing import TypedDict

from catalog.contracts import case_of, contract_of, pass_of_workload
from catalog.hardware import card_key
from catalog.models import Blob, Implementation, Problem
from catalog.source import Source
from catalog.workloads import is_same_case
from contests.contract import Adapter
from contests.runners import Runners
from evidence.measuring import bench_jobs
from evidence.measuring.measure_jobs import needs_on
from evidence.models import CPU_VENDOR, Run, RunProfile, Withdrawal
from jobs import fleet, queues
from jobs.leases import Lease
from jobs.models import Job
from jobs.needs import Needs
from runner import spec
from runner.errors import InputError
from runner.result import Device, Status
from runner.spec import Case, Json, content_digest
from runner.trial import Profile

JOB_KIND = "profile"


class ProfilePayload(TypedDict):
    # The run's digest.
    run: str
    caseNumber: int


class ProfileOutcome(TypedDict):
    """The job left a profile only if its `status` is `passed`."""

    runId: str
    status: Status
    reason: str | None


def cases_of(run: Run) -> list[Json]:
    """Return the cases that a run's profiles are numbered by, from 1."""
    workload = run.cohort.workload
    if contract := contract_of(workload.operation):
        return [case_of(contract, workload.manifest)]
    return workload.cases


def case_number_of(run: Run, given: int | None) -> int:
    """Check a case's number. By default it is the last case's."""
    count = len(cases_of(run))
    if given is not None and not 1 <= given <= count:
        choice = "one case, which is number 1" if count == 1 else f"the cases 1 to {count}"
        raise InputError(f"This run has {choice}.")
    return given or count


def why_not_profilable(run: Run, source: Source) -> str | None:
    if run.status != "passed":
        return "It did not pass."
    if Withdrawal.objects.filter(run=run).exists():
        return "It was retracted or corrected."
    if not cases_of(run):
        return "Its publisher names no case."
    if reason := source.why_not_served:
        return reason
    if _stored_problem(run):
        return None
    if run.cohort.workload.operation.current_problem():
        return "The revision of the problem that it ran on is not imported."
    return run.cohort.workload.operation.why_no_problem()


def request_profile(run: Run, case_number: int, requester: str = "") -> Job | None:
    """Queue a job, unless a profile is stored that another job could add nothing to."""
    source = Source.of(run.implementation)
    try:
        if reason := why_not_profilable(run, source):
            raise InputError(reason)
        if _is_complete(run, case_number):
            return None
        # So that a case that its problem lacks is refused now, and not by a worker.
        _problem(run, case_number)
        queue, needs = _placement(run, source)
    except InputError as error:
        raise InputError(f"This run cannot be profiled. {error}") from None
    payload = ProfilePayload(run=run.digest, caseNumber=case_number)
    return queues.enqueue(
        JOB_KIND, queue, _subject(run, case_number), {**payload}, needs, requester
    )


def latest_jobs(run: Run) -> dict[int, Job]:
    """Return the last job that was asked for on each case, by the case's number."""
    subjects = [_subject(run, number + 1) for number in range(len(cases_of(run)))]
    jobs = Job.objects.filter(subject__in=subjects).order_by("created_at")
    return {job.payload["caseNumber"]: job for job in jobs}


def run_job(lease: Lease, runners: Runners, device: Device) -> None:
    payload: ProfilePayload = lease.job.payload
    run, case_number = Run.objects.with_context().get(digest=payload["run"]), payload["caseNumber"]
    source, adapter = Source.of(run.implementation), adapter_of(run.implementation)
    outcome = ProfileOutcome(runId=str(run.public_id), status="passed", reason=None)
    # Terms are the web server's to judge, since only it knows whether the installation is private.
    if source.takedown:
        raise InputError(source.why_not_served)
    entrant = bench_jobs.entrant_of(run.implementation, adapter)
    runner = runners.for_library(entrant.library)
    if reason := entrant.why_absent(runner.machine, device):
        lease.finish(lambda: {**outcome, "status": "unsupported", "reason": reason})
        return
    kernel = entrant.rival.kernel
    profiled = runner.profile(kernel, _problem(run, case_number), device, lease.report, lease.check)

    def store() -> Json:
        if profiled.profile:
            store_profile(run, case_number, profiled.profile, profiled.nsight_report)
        return {**outcome, "status": profiled.trial["status"], "reason": profiled.trial["reason"]}

    lease.finish(store)


def store_profile(run: Run, case_number: int, profile: Profile, report: bytes | None) -> None:
    """Replace the case's profile, unless that one is complete. So no report is ever dropped."""
    if _is_complete(run, case_number):
        return
    blob = None
    if report:
        blob, _ = Blob.objects.get_or_create(
            pk=content_digest(report), defaults={"content": report}
        )
    RunProfile.objects.filter(run=run, case_number=case_number).delete()
    RunProfile.objects.create(run=run, case_number=case_number, document=profile, report=blob)


def adapter_of(kernel: Implementation) -> Adapter | None:
    contract = contract_of(kernel.operation)
    return contract.adapter_of(kernel) if contract else None


def _is_complete(run: Run, case_number: int) -> bool:
    """Say whether a case has its profile and, on a GPU, Nsight Compute's report too."""
    stored = RunProfile.objects.filter(run=run, case_number=case_number)
    return (stored if _is_on_cpu(run) else stored.exclude(report=None)).exists()


def _is_on_cpu(run: Run) -> bool:
    return run.cohort.hardware.vendor == CPU_VENDOR


def _problem_digest(run: Run) -> str | None:
    """Return the digest of the run's problem, which only the runs of our own runner name."""
    digest = run.manifest["run"]["spec"].get("problemDigest")
    return digest if isinstance(digest, str) else None


def _stored_problem(run: Run) -> Problem | None:
    operation = run.cohort.workload.operation
    if digest := _problem_digest(run):
        key = operation.problem_key_of(pass_of_workload(run.cohort.workload.manifest))
        return Problem.objects.filter(key=key, digest=digest).first()
    return operation.current_problem()


def _problem(run: Run, case_number: int) -> spec.Problem:
    """Return the run's problem, with that case as its only benchmark."""
    stored, axes = _stored_problem(run), cases_of(run)[case_number - 1]
    assert stored is not None
    problem = stored.for_runner()
    if problem.format == "contract":
        return replace(problem, benchmarks=[Case(axes)])
    # A publisher's case may lack arguments, such as its seed, so only sizes and dtypes can be
    # compared. Several cases may share those, so the one in the same place comes first.
    in_place = problem.benchmarks[case_number - 1 : case_number]
    for case in (*in_place, *problem.benchmarks):
        if is_same_case(case.args, axes):
            return replace(problem, benchmarks=[case])
    raise InputError(f"Its problem has no timed case with {spec.case_label(axes)}.")


def _placement(run: Run, source: Source) -> tuple[str, Needs]:
    """Return the job's queue, and what it needs there."""
    if _is_on_cpu(run):
        return fleet.device_queue("cpu"), needs_on("cpu", source)
    return fleet.device_queue("cuda"), needs_on("cuda", source) | Needs(model=_drivers_name(run))


def _drivers_name(run: Run) -> str:
    """Return the driver's name for the run's GPU. For a publisher's spelling, ask live workers."""
    model = run.cohort.hardware.model
    if _problem_digest(run):
        return model
    slots = fleet.live_slots(fleet.device_queue("cuda"))
    for name in sorted(slot.device["name"] for slot in slots if slot.device):
        if card_key(name) == card_key(model):
            return name
    raise InputError(f"No running worker has its GPU, the {model}.")


def _subject(run: Run, case_number: int) -> str:
    return f"{JOB_KIND} {run.public_id} {case_number}"
