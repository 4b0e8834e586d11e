"""Queues and runs the jobs that measure a catalogued kernel."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from django.conf import settings

from catalog.contracts import StoredContract, adapters_calling, contract_of
from catalog.db.prepared import prepared
from catalog.hardware import CARDS, card_key, common_name
from catalog.identity import slug_of
from catalog.models import Hardware, Implementation
from catalog.source import Source
from contests.environments import made_environments
from contests.runners import Runners
from evidence.measuring import bench_jobs
from evidence.measuring.recording import record_result
from evidence.measuring.requirements import needs_of
from evidence.models import Run
from jobs import fleet, queues
from jobs.leases import Lease
from jobs.models import Job, JobQuerySet
from jobs.needs import Needs, model_of
from kernelproof.client.identity import json_digest
from runner.client import Runner
from runner.errors import InputError
from runner.result import Device, of_pass
from runner.shell import shell_command
from runner.spec import MODES, Json, Limits, Mode, Pass

JOB_KIND = "measure"


def make_runner(*, allow_unsandboxed: bool = False, stays_warm: bool = False) -> Runners:
    return Runners(
        runner_python(),
        made_environments(settings.HOME),
        limits=Limits(memory_bytes=settings.JOB_MEMORY_BYTES),
        hidden_paths=[settings.HOME],
        cache_dir=settings.HOME / "cache",
        allow_unsandboxed=allow_unsandboxed or settings.ALLOW_UNSANDBOXED,
        warm_s=settings.WARM_SECONDS if stays_warm else 0,
    )


def local_device(runner: Runner, device_kind: str) -> Device:
    device = runner.machine.first_device(device_kind)
    if device is None:
        raise InputError(
            f"PyTorch finds no NVIDIA GPU here ({str(runner.machine.gpu_fault).rstrip('.')}). "
            "`--device cpu` uses the CPU, and `kernelproof doctor` gives the remedy."
        )
    return device


def why_not_measurable(source: Source) -> str | None:
    if adapters_calling(source.implementation.lineage):
        # Its adapters call the installed library, so its own source is not needed.
        return None
    operation = source.implementation.operation
    if reason := source.why_not_mirrored:
        return reason
    if operation.current_problem() is not None:
        return None
    reason = operation.why_no_problem()
    if operation.problem_key.startswith("gpumode:"):
        reason += " `kernelproof import reference-kernels` adds GPU MODE's."
    return reason


def request_measurement(
    implementation: Implementation,
    device_kind: str,
    wanted: Needs | None = None,
    requester: str = "",
    mode: Mode | None = None,
    pass_name: Pass | None = None,
) -> Job:
    """Queue a job. By default a contract's kernel gets its pass's modes, and any other `device`."""
    pass_name = bench_jobs.pass_to_measure(implementation, pass_name)
    needs = needs_on(device_kind, measurable_source(implementation)) | (wanted or Needs())
    payload: Json
    if rivals := bench_jobs.rivals_for(implementation, pass_name):
        kind = bench_jobs.JOB_KIND
        payload = {
            **bench_jobs.BenchPayload(kernels=rivals, cases=[], modes=[mode] if mode else []),
            **of_pass(pass_name),
        }
    else:
        kind, payload = JOB_KIND, {"implementation": implementation.digest}
        payload |= {"modes": [mode]} if mode not in (None, "device") else {}
    queue = fleet.device_queue(device_kind)
    return queues.enqueue(kind, queue, _subject(implementation), payload, needs, requester)


def request_on_each_model(
    implementation: Implementation, requester: str = "", mode: Mode | None = None
) -> list[Job]:
    """Queue a job for each GPU model that can run it now, or else one that waits for any."""
    needs = needs_on("cuda", measurable_source(implementation))
    slots = fleet.capable_slots(fleet.device_queue("cuda"), needs)
    models = sorted({slot.device["name"] for slot in slots if slot.device})
    wishes = [Needs(model=model) for model in models] or [Needs()]
    return [request_measurement(implementation, "cuda", one, requester, mode) for one in wishes]


def request_bench(
    contract: StoredContract,
    cases: list[Json],
    modes: Sequence[Mode],
    device_kind: str,
    wanted: Needs | None = None,
    requester: str = "",
) -> Job:
    """Queue one job in which every adapter runs the cases that it supports."""
    asked = contract.cases(cases)
    rivals = [a.digest for a in contract.adapters if any(map(a.supports, asked))]
    needs = Needs(packages=bench_jobs.packages_of(rivals)) | (wanted or Needs())
    ordered = [mode for mode in MODES if mode in modes]
    payload = bench_jobs.BenchPayload(kernels=rivals, cases=cases, modes=ordered)
    stated = {**payload, **of_pass(contract.pass_name)}
    # Each account has a job of its own, so that none can cancel what another waits for.
    subject = _bench_subject(contract) + json_digest([cases, requester])[-12:]
    queue = fleet.device_queue(device_kind)
    return queues.enqueue(bench_jobs.JOB_KIND, queue, subject, stated, needs, requester)


def repeat_inconclusive(implementation: Implementation, device_kind: str | None) -> None:
    """Queue again each job whose latest run was too noisy to rank, on one kind of device or all."""
    jobs = jobs_of(implementation).exclude(state=Job.State.FAILED)
    if device_kind:
        jobs = jobs.filter(queue=fleet.device_queue(device_kind))
    latest = {(job.queue, model_of(job.needs)): job for job in jobs}
    own = Run.objects.filter(job__in=latest.values(), implementation=implementation)
    for run in own.select_related("job", "standing"):
        if run.is_inconclusive and (job := run.job):
            queues.repeat(job)


def live_model(name: str, device_kind: str) -> str:
    """Return the driver's name for the one live GPU model that `name`, such as H100, means."""
    slots = fleet.live_slots(fleet.device_queue(device_kind))
    models = sorted({slot.device["name"] for slot in slots if slot.device})
    meant = [model for model in models if card_key(model) == card_key(name)]
    meant = meant or [model for model in models if f"-{slug_of(name)}-" in f"-{slug_of(model)}-"]
    if name not in models and len(meant) != 1:
        raise InputError(
            f"{name!r} must name one of the live models: {', '.join(models) or 'none'}."
        )
    return name if name in models else meant[0]


def needs_for_gpu(name: str, device_kind: str) -> Needs:
    """Return what keeps a job to a live model, or has it wait for a known card that is not here."""
    if not name:
        return Needs()
    try:
        return Needs(model=live_model(name, device_kind))
    except InputError as error:
        cards = known_cards() if device_kind == "cuda" else []
        if card := next((one for one in cards if card_key(one) == card_key(name)), None):
            return Needs(card=card)
        waits = f" A job can also wait for: {', '.join(cards)}." if cards else ""
        raise InputError(f"{error}{waits}") from None


def known_cards() -> list[str]:
    """Return the GPUs that our runner could measure on, each under one name."""
    stored = Hardware.objects.filter(vendor="nvidia").values_list("model", flat=True)
    names = [*(name for name in CARDS if name.startswith("NVIDIA")), *map(common_name, stored)]
    return sorted({card_key(name): name for name in reversed(names)}.values())


def benches_of(contract: StoredContract) -> JobQuerySet:
    return Job.objects.filter(subject__startswith=_bench_subject(contract)).order_by("created_at")


def benched_contract(job: Job) -> str | None:
    """Return the name of the contract, for a job that `request_bench` queued."""
    verb, *names = job.subject.split()
    return names[0] if verb == bench_jobs.JOB_KIND else None


def jobs_of(implementation: Implementation) -> JobQuerySet:
    return Job.objects.filter(subject=_subject(implementation)).order_by("created_at")


def pending_jobs(implementation: Implementation) -> list[Job]:
    return _unfinished(_subject(implementation))


@prepared
def _unfinished(subject: str) -> JobQuerySet:
    return Job.objects.unfinished().filter(subject=subject).order_by("created_at")


def run_job(lease: Lease, runner: Runner, device: Device) -> None:
    implementation = Implementation.objects.get(digest=lease.job.payload["implementation"])
    kernel = measurable_source(implementation).for_runner()
    stored_problem = implementation.operation.current_problem()
    assert stored_problem is not None
    problem = stored_problem.for_runner()
    (mode,) = lease.job.payload.get("modes", ["device"])
    command = repeat_command(implementation, device["kind"], mode)
    result = runner.measure(
        kernel, problem, device, lease.report, lease.check, command=command, mode=mode
    )

    def store() -> Json:
        run, _ = record_result(result, implementation, problem, lease.job)
        return {"runId": str(run.public_id)}

    lease.finish(store)


def repeat_command(
    implementation: Implementation,
    device_kind: str,
    mode: Mode = "device",
    pass_name: Pass = "forward",
) -> str:
    options = run_options(device_kind, mode, pass_name)
    return shell_command("kernelproof measure", implementation.slug, wait=True, **options)


def run_options(device_kind: str, mode: Mode, pass_name: Pass = "forward") -> dict[str, object]:
    """Return the options of a command that differ from their defaults."""
    return {
        "device": device_kind == "cpu" and "cpu",
        "mode": mode != "device" and mode,
        **of_pass(pass_name),
    }


def measurable_source(implementation: Implementation) -> Source:
    source = Source.of(implementation)
    if reason := why_not_measurable(source):
        raise InputError(f"{implementation.slug} cannot be measured. {reason}")
    return source


def needs_on(device_kind: str, source: Source) -> Needs:
    """Return what a worker needs in order to measure this kernel on this kind of device."""
    # No CPU will ever have a GPU's toolchain, so there the runner says what is unsupported.
    implementation = source.implementation
    if packages := bench_jobs.packages_of(bench_jobs.rivals_for(implementation)):
        return Needs(packages=packages)
    needs = needs_of(implementation, source.for_runner()) if device_kind == "cuda" else Needs()
    if contract := contract_of(implementation.operation):
        # Its rivals may be measured in the same job.
        needs["packages"] = bench_jobs.packages_of([one.digest for one in contract.adapters])
    return needs


def _subject(implementation: Implementation) -> str:
    return f"{JOB_KIND} {implementation.slug}"


def _bench_subject(contract: StoredContract) -> str:
    return f"{bench_jobs.JOB_KIND} {contract.name} "


def runner_python() -> str:
    """Choose the setting, or our own interpreter if it has PyTorch.

    After those come the environment that `libraries install` made, and the next on the PATH.
    """
    if settings.RUNNER_PYTHON:
        return str(settings.RUNNER_PYTHON)
    if importlib.util.find_spec("torch"):
        return sys.executable
    if made := made_environments(settings.HOME):
        return str(made[0].python)
    ours = Path(sys.executable).parent
    folders = [folder for folder in os.get_exec_path() if Path(folder) != ours]
    return shutil.which("python3", path=os.pathsep.join(folders)) or sys.executable
