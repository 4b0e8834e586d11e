"""The service's side of the runner: it hands jobs to a Python with PyTorch that it keeps warm."""

import json
import socket
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from runner.checkout import KernelWithCheckout
from runner.device_use import (
    GPU_BYTES_PER_EDGE_JOB,
    bytes_for_each_kernel,
    exclusive_use,
    run_side_by_side,
)
from runner.diagnosis.report import diagnose
from runner.edge_cases.listing import EdgeCase, edge_cases_of
from runner.edge_cases.report import REPORT_FORMAT, REPORT_VERSION, EdgeReport, is_settled, untried
from runner.job import (
    COMPILE,
    EDGE_CASES,
    PROFILE,
    QUICK,
    RIVALS,
    SUITE,
    JobKernel,
    Purpose,
    RunnerJob,
)
from runner.job_request import job_request
from runner.judge.failures import GPU_FAILED
from runner.result import Device, Result, Software, of_pass
from runner.retrial import after_retrial, needs_retrial
from runner.sandbox import compile_cache
from runner.sandbox.channel import Channel, ChannelClosed
from runner.spec import (
    MODES,
    Json,
    Kernel,
    Limits,
    Mode,
    Problem,
    Rival,
    content_digest,
    package_key,
)
from runner.trial import Profiled, Trial, profiled_of, trial_of
from runner.zygote_handle import RunnerError, ZygoteHandle


@dataclass(frozen=True)
class Machine:
    devices: list[Device]
    software: Software
    toolchains: list[str]
    sandbox_fault: str | None
    # Why there is no GPU among the devices.
    gpu_fault: str | None = None
    # The version of each installed package, by its `package_key`.
    packages: dict[str, str] = field(default_factory=dict)
    # Those installed from a folder, whose code may change under one version.
    local_packages: list[str] = field(default_factory=list)
    nvcc_version: str | None = None

    def versions_of(self, names: Sequence[str]) -> dict[str, str]:
        """Return the version of each of these packages, or of `nvcc`, that it has."""
        known = self.packages | {"nvcc": self.nvcc_version}
        return {name: found for name in names if (found := known.get(package_key(name)))}

    def first_device(self, kind: str) -> Device | None:
        return next((device for device in self.devices if device["kind"] == kind), None)


class EdgeRequest(NamedTuple):
    """One kernel's edge cases, in the dtype of the problem's first benchmark."""

    rival: Rival
    problem: Problem
    # Whether an earlier report of that kernel, library release and GPU model may stand.
    may_reuse: bool
    # The digests of the edge cases that need no trying.
    known: Collection[str] = ()

    @property
    def edge_cases(self) -> list[EdgeCase]:
        return [edge for edge in edge_cases_of(self.problem) if edge.digest not in self.known]


class Runner:
    """Checks and times kernels. Threads may share it: jobs on one device wait for each other."""

    def __init__(
        self,
        python: str,
        *,
        limits: Limits | None = None,
        hidden_paths: Sequence[Path] = (),
        allow_unsandboxed: bool = False,
        cache_dir: Path | None = None,
        warm_s: float = 0,
    ) -> None:
        """With `warm_s`, PyTorch stays loaded for that long after `close`, for the next runner."""
        self._warm_s = warm_s
        self._python = python
        self._cache_dir = cache_dir
        self._limits = limits or Limits()
        self._hidden_paths = hidden_paths
        self._allow_unsandboxed = allow_unsandboxed
        self._lock = threading.Lock()
        self._zygote: ZygoteHandle | None = None

    @cached_property
    def machine(self) -> Machine:
        with self._lock:
            known = self._live_zygote().machine
        answer = known or self._ask({"do": "probe"})
        return Machine(
            answer["devices"],
            answer["software"],
            answer["toolchains"],
            answer["sandboxFault"],
            answer["gpuFault"],
            answer["packages"],
            answer["localPackages"],
            answer["nvccVersion"],
        )

    def software(self, kernel: Kernel) -> Software:
        """Return the versions that a result of this kernel would record."""
        return self._with_versions(self.machine.software.copy(), kernel)

    def try_toolchains(self) -> dict[str, str | None]:
        """Try each compiler and kernel language as a job would, and return its fault or None."""
        return self._ask({"do": "try_toolchains", "sandboxed": self.machine.sandbox_fault is None})

    def require_containment(self) -> None:
        if self.machine.sandbox_fault and not self._allow_unsandboxed:
            raise RunnerError(
                f"This machine cannot contain a kernel ({self.machine.sandbox_fault}). Allow user "
                "namespaces, or set KERNELPROOF_ALLOW_UNSANDBOXED=1 to run it uncontained."
            )

    def measure(
        self,
        kernel: Kernel,
        problem: Problem,
        device: Device,
        on_step: Callable[[str], None] = lambda step: None,
        while_waiting: Callable[[], None] = lambda: None,
        *,
        command: str | None = None,
        mode: Mode = "device",
    ) -> Result:
        """Give one verdict and one score for all of a problem's cases.

        An exception from either callback cancels the job. `command` would repeat it.
        """
        return self._run_alone(
            SUITE, kernel, problem, device, mode, on_step, while_waiting, command
        )

    def check_quickly(
        self,
        kernel: Kernel,
        problem: Problem,
        device: Device,
        on_step: Callable[[str], None] = lambda step: None,
        *,
        command: str | None = None,
        mode: Mode = "device",
        cache_key: str | None = None,
    ) -> Trial:
        """Run the tests in one process, and take a rough time of each benchmark, if it has any.

        Checks with one `cache_key` are of edits of one kernel, and share what they compile.
        """
        caches = []
        if cache_key and self._cache_dir:
            facts = [cache_key, device["name"], self.machine.software]
            caches = [self._cache_dir / "kernels" / _hash(facts)]
            compile_cache.make_room_for_edit(caches[0])
        found = self._run_alone(
            QUICK, kernel, problem, device, mode, on_step, lambda: None, command, caches
        )
        return trial_of(found, len(problem.tests))

    def profile(
        self,
        kernel: Kernel,
        problem: Problem,
        device: Device,
        on_step: Callable[[str], None] = lambda step: None,
        while_waiting: Callable[[], None] = lambda: None,
        *,
        command: str | None = None,
    ) -> Profiled:
        """List the launches of one call on the last benchmark, and run Nsight Compute on it."""
        problem = replace(problem, tests=[], benchmarks=problem.benchmarks[-1:])
        found = self._run_alone(
            PROFILE, kernel, problem, device, "device", on_step, while_waiting, command
        )
        return profiled_of(_storable(found))

    def bench(
        self,
        rivals: Sequence[Rival],
        problem: Problem,
        device: Device,
        modes: Sequence[Mode] = MODES,
        on_step: Callable[[str], None] = lambda step: None,
        while_waiting: Callable[[], None] = lambda: None,
    ) -> list[list[Result]]:
        """Return, for each rival, a result for each mode and each case that it supports."""
        self.compile_ahead([(rivals, problem)], device, on_step, while_waiting)

        def run(some: Sequence[Rival]) -> Json:
            return self._run_job(RIVALS, some, problem, device, modes, on_step, while_waiting)

        with exclusive_use(device, on_step, while_waiting):
            job = run(rivals)
            for position, shared in enumerate(job["results"]):
                if job["ranShort"] and len(rivals) > 1 and needs_retrial(shared):
                    on_step(f"Measuring {rivals[position].name} again, alone")
                    (alone,) = run([rivals[position]])["results"]
                    job["results"][position] = after_retrial(shared, alone)
        return [
            [self._finish(result, rival.kernel, {}, None) for result in results]
            for rival, results in zip(rivals, job["results"], strict=True)
        ]

    def compile_ahead(
        self,
        contests: Sequence[tuple[Sequence[Rival], Problem]],
        device: Device,
        on_step: Callable[[str], None] = lambda step: None,
        while_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        """Fill the rivals' compile caches, on all cores at once, before anything is timed."""
        if self._cache_dir is None:
            return
        waiting = {}
        for rivals, problem in contests:
            cases = [case.args for case in problem.benchmarks]
            mark = "compiled-" + _hash([problem.digest, cases])
            for rival in rivals:
                if not (path := self._cache_of(rival.kernel, device) / mark).exists():
                    waiting[path] = (rival, problem)
        if not waiting:
            return

        def compile_one(path: Path, check: Callable[[], None]) -> None:
            rival, problem = waiting[path]
            job = self._run_job(COMPILE, [rival], problem, device, MODES, _ignore, check)
            compile_cache.forget_tuning(path.parent)
            # A build that was cut off, or found the GPU full, is tried again before its timing.
            if job["results"][0][0]["status"] == "passed":
                path.touch()

        builds = [
            (bytes_for_each_kernel(waiting[path][1]), partial(compile_one, path))
            for path in waiting
        ]
        if device["kind"] == "cuda":
            run_side_by_side("Compiling", builds, device, on_step, while_waiting)
        else:
            # A CPU's kernels compile in their first calls, so the mark only spares later trims.
            for path in waiting:
                path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                path.touch()
        # Reading every cache takes seconds, so only a bench that adds to them does it.
        compile_cache.trim(self._cache_dir / "kernels")

    def try_edge_cases(
        self,
        wanted: Sequence[EdgeRequest],
        device: Device,
        on_step: Callable[[str], None] = lambda step: None,
        while_waiting: Callable[[], None] = lambda: None,
        finished: dict[int, EdgeReport] | None = None,
    ) -> list[EdgeReport]:
        """Return a report for each request. Nothing is timed, so the kernels run side by side.

        `finished` gets each report by its position as it ends, for a caller that is interrupted.
        """
        reports = {} if finished is None else finished

        def try_one(position: int, kept: Path | None, check: Callable[[], None]) -> None:
            report = self._edge_report(wanted[position], device, check)
            if any(GPU_FAILED in (one["reason"] or "") for one in report["edgeCases"]):
                # A crash in another job can take the judge's own work on the GPU with it.
                report = self._edge_report(wanted[position], device, check)
            reports[position] = report
            if kept and all(map(is_settled, report["edgeCases"])):
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.with_suffix(".partial").write_text(json.dumps(report))
                kept.with_suffix(".partial").replace(kept)

        jobs = []
        for position, request in enumerate(wanted):
            kept = self._edge_report_path(request, device) if request.may_reuse else None
            if kept and kept.exists():
                reports[position] = json.loads(kept.read_text())
            else:
                jobs.append((GPU_BYTES_PER_EDGE_JOB, partial(try_one, position, kept)))
        if jobs:
            self.require_containment()
            run_side_by_side("Trying edge cases", jobs, device, on_step, while_waiting)
        if len(reports) < len(wanted):
            raise RunnerError("The runner failed while it tried the edge cases.")
        return [reports[position] for position in range(len(wanted))]

    def _edge_report(
        self, request: EdgeRequest, device: Device, while_waiting: Callable[[], None]
    ) -> EdgeReport:
        rival, problem, edges = request.rival, request.problem, request.edge_cases
        job = self._run_job(
            EDGE_CASES, [rival], problem, device, ["device"], _ignore, while_waiting, edges=edges
        )
        if self._cache_dir and device["kind"] == "cuda":
            compile_cache.forget_tuning(self._cache_of(rival.kernel, device))
        result = self._finish(job["results"][0][0], rival.kernel, {}, None)
        tried = _storable(job["clues"].get("edgeCases", []))
        rest = [untried(edge, result["reason"]) for edge in edges[len(tried) :]]
        return {
            "format": REPORT_FORMAT,
            "version": REPORT_VERSION,
            "kernel": result["kernel"],
            "problem": result["problem"],
            "device": device,
            "software": result["software"],
            "startedAt": result["startedAt"],
            "wallSeconds": result["wallSeconds"],
            "dtype": problem.benchmarks[0].args["dtype"],
            "edgeCases": [*tried, *rest],
            **of_pass(problem.pass_name),
        }

    def _edge_report_path(self, request: EdgeRequest, device: Device) -> Path | None:
        """It lies apart from the kernel's compile cache, which the kernel can write to."""
        if self._cache_dir is None:
            return None
        rival, problem = request.rival, request.problem
        edges = [(edge.digest, edge.required) for edge in request.edge_cases]
        subject = [self._cache_of(rival.kernel, device).name, rival.condition, problem.digest]
        name = _hash([*subject, problem.benchmarks[0].args["dtype"], edges])
        return self._cache_dir / "edge-cases" / f"{name}.json"

    def _run_alone(
        self,
        purpose: Purpose,
        kernel: Kernel,
        problem: Problem,
        device: Device,
        mode: Mode,
        on_step: Callable[[str], None],
        while_waiting: Callable[[], None],
        command: str | None,
        caches: Sequence[Path] = (),
    ) -> Result:
        rivals = [Rival("the kernel", kernel)]
        with exclusive_use(device, on_step, while_waiting):
            job = self._run_job(
                purpose, rivals, problem, device, [mode], on_step, while_waiting, caches
            )
        return self._finish(job["results"][0][0], kernel, job["clues"], command)

    def _run_job(
        self,
        purpose: Purpose,
        rivals: Sequence[Rival],
        problem: Problem,
        device: Device,
        modes: Sequence[Mode],
        on_step: Callable[[str], None],
        while_waiting: Callable[[], None],
        caches: Sequence[Path] = (),
        edges: Sequence[EdgeCase] = (),
    ) -> Json:
        entrants = [JobKernel.of(rival, problem, modes) for rival in rivals]
        job = RunnerJob(purpose, problem, entrants, [*modes], device, edge_cases=[*edges])
        kernels = [rival.kernel for rival in rivals]
        if job.purpose.keeps_caches and self._cache_dir:
            caches = [self._cache_of(kernel, device) for kernel in kernels]
        self.require_containment()
        containment = {
            "limits": asdict(self._limits),
            "hidden": [str(path) for path in self._hidden_paths],
            "sandboxed": self.machine.sandbox_fault is None,
        }
        with job_request(job, kernels, caches) as request:
            return self._ask(request | containment, on_step, while_waiting)

    def _finish(self, result: Result, kernel: Kernel, clues: Json, command: str | None) -> Result:
        self._with_versions(result["software"], kernel)
        # A kernel chose this text, and PostgreSQL stores neither NUL nor half a surrogate pair.
        result["log"] = _storable(result["log"])
        result["reason"] = _storable(result["reason"])
        result["diagnosis"] = _storable(diagnose(result, clues, kernel.files, command))
        return result

    def _with_versions(self, software: Software, kernel: Kernel) -> Software:
        if kernel.packages:
            software["packages"] = self.machine.versions_of(kernel.packages)
        if kernel.compilers:
            software["compilers"] = self.machine.versions_of(kernel.compilers)
        return software

    def _cache_of(self, kernel: Kernel, device: Device) -> Path:
        assert self._cache_dir is not None
        versions = self.machine.versions_of([*kernel.packages, *kernel.compilers])
        facts = [kernel.digest, asdict(kernel.entry), versions, device["name"]]
        facts += [kernel.checkout_id] if isinstance(kernel, KernelWithCheckout) else []
        return self._cache_dir / "kernels" / _hash([*facts, self.machine.software])

    def close(self) -> None:
        with self._lock:
            if self._zygote is not None:
                self._zygote.close()
                self._zygote = None

    def _live_zygote(self) -> ZygoteHandle:
        """Return the zygote, and start one if none is running. The caller must hold the lock."""
        if self._zygote is None or not self._zygote.is_alive():
            self._zygote = ZygoteHandle(self._python, self._cache_dir, self._warm_s)
        return self._zygote

    def _ask(
        self,
        request: Json,
        on_step: Callable[[str], None] = lambda step: None,
        while_waiting: Callable[[], None] = lambda: None,
    ) -> Json:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, self._lock:
                zygote = self._live_zygote()
                zygote.control.send({}, [theirs.fileno()])
            channel = Channel(ours)
            try:
                channel.send(request)
                while "answer" not in (message := channel.receive(while_waiting)):
                    on_step(message["step"])
                    while_waiting()
            except ChannelClosed:
                raise RunnerError(f"The runner stopped: {zygote.last_words()}") from None
        answer: Json = message["answer"]
        if "fault" in answer:
            raise RunnerError(f"The runner failed ({answer['fault']}): {zygote.last_words(2000)}")
        return answer


def _hash(facts: object) -> str:
    return content_digest(json.dumps(facts, sort_keys=True).encode())[-32:]


def _ignore(step: str) -> None:
    """Drop the progress of a job that only compiles."""


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if isinstance(value, str):
        return value.replace("\0", "\ufffd").encode(errors="replace").decode()
    return value
