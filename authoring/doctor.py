"""Tries each thing that measuring needs on this machine, and says how to mend what fails."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from django.conf import settings

from authoring import remedies, starting
from contests.environments import Environment, environments_in
from contests.folders import shipped_libraries
from contests.runners import Runners
from evidence.measuring.measure_jobs import make_runner, runner_python
from mirror.readers.kernel_folder import read_folder
from runner.client import Machine, Runner
from runner.result import Device, Result
from runner.shell import shell_command
from runner.zygote_handle import RunnerError

OLDEST_PYTHON = (3, 11)
PYTHON_TIMEOUT_S = 60


@dataclass(frozen=True)
class Check:
    name: str
    # A check is skipped when one that it depends on has failed.
    status: Literal["ok", "failed", "skipped"]
    detail: str
    remedy: str | None = None
    # The uuid of the device that it is about.
    device: str | None = None


def examine(on_step: Callable[[str], None]) -> list[Check]:
    python = check_python(runner_python())
    if python.status != "ok":
        return [python]
    # Only our own kernel runs, so a machine without a sandbox can still hear about the rest.
    with closing(make_runner(allow_unsandboxed=True)) as runner:
        on_step("Starting PyTorch")
        try:
            machine = runner.machine
        except RunnerError as error:
            return [python, Check("pytorch", "failed", str(error), remedies.PYTORCH)]
        checks = [python, _check_pytorch(machine), check_sandbox(machine.sandbox_fault)]
        for device in machine.devices:
            on_step(f"Measuring a small kernel on {device['name']}")
            checks += _check_device(runner, device)
        if machine.gpu_fault:
            checks.append(
                Check("gpu", "failed", machine.gpu_fault, remedies.gpu(machine.gpu_fault))
            )
            checks += _skipped("cupti", "witness", why="There is no GPU to try it on.")
        on_step("Trying the toolchains")
        checks += _check_toolchains(runner)
        for environment in environments_in(settings.HOME):
            if environment.libraries():
                on_step(f"Trying the environment {environment.name}")
                checks.append(_check_environment(runner, environment))
        return checks


def measurable_kinds(checks: list[Check]) -> list[str]:
    """Return the values of `--device` that work here."""
    working = {check.name for check in checks if check.status == "ok"}
    if "sandbox" not in working and not settings.ALLOW_UNSANDBOXED:
        return []
    return ["cpu"] * ("cpu" in working) + ["cuda"] * ({"gpu", "cupti"} <= working)


def check_python(python: str) -> Check:
    command = [python, "-c", "import sys; print(*sys.version_info[:3])"]
    try:
        printed = subprocess.check_output(command, text=True, timeout=PYTHON_TIMEOUT_S)
        version = tuple(map(int, printed.split()))
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        return Check("python", "failed", f"{python} does not run: {error}", remedies.PYTHON)
    detail = f"{'.'.join(map(str, version))} at {python}"
    if version < OLDEST_PYTHON:
        return Check("python", "failed", f"{detail} is too old.", remedies.PYTHON)
    return Check("python", "ok", detail)


def _check_pytorch(machine: Machine) -> Check:
    version, cuda = machine.software["torch"], machine.software["cuda"]
    return Check("pytorch", "ok", f"{version}, " + (f"for CUDA {cuda}" if cuda else "without CUDA"))


def check_sandbox(fault: str | None) -> Check:
    if fault is None:
        return Check("sandbox", "ok", "Jobs run in namespaces of their own.")
    return Check("sandbox", "failed", fault, remedies.sandbox(fault))


def _check_device(runner: Runner, device: Device) -> list[Check]:
    """Measure the PyTorch scaffold, which goes through all that a real job does."""
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "trial")
        starting.write(path, starting.files_of(starting.from_scaffold(path, "torch")))
        folder = read_folder(path)
    assert folder.problem is not None
    problem = folder.problem
    if device["kind"] == "cpu":
        # The large case is there for a GPU's witness, and takes a CPU seconds.
        problem = replace(problem, benchmarks=problem.benchmarks[:1])
    try:
        result = runner.measure(folder.kernel, problem, device)
    except RunnerError as error:
        return _failed_device(device, str(error))
    return device_checks(result)


def device_checks(result: Result) -> list[Check]:
    """Say what an honest kernel's result shows of its device, and of a GPU's timer and witness."""
    device = result["device"]
    if result["status"] != "passed":
        return _failed_device(device, f"{result['status']}: {result['reason']}")
    detail = " ".join(
        [f"{device['name']} measured a kernel.", *(flag["reason"] for flag in result["flags"])]
    )
    if device["kind"] == "cpu":
        return [Check("cpu", "ok", detail, device=device["uuid"])]
    uuid, witness = device["uuid"], result.get("witness")
    checks = [
        Check("gpu", "ok", detail, device=uuid),
        Check("cupti", "ok", "It timed the kernel.", device=uuid),
    ]
    if witness and witness["witnessed"]:
        return [*checks, Check("witness", "ok", "It read the GPU's counters.", device=uuid)]
    reason = (witness and witness["reason"]) or "The run was not witnessed."
    return [*checks, Check("witness", "failed", reason, remedies.WITNESS, uuid)]


def _failed_device(device: Device, fault: str) -> list[Check]:
    uuid, detail = device["uuid"], f"{device['name']}: {fault}"
    if device["kind"] == "cpu":
        return [Check("cpu", "failed", detail, remedies.CPU, uuid)]
    if re.search("cupti", fault, re.IGNORECASE):
        return [
            Check("gpu", "ok", f"{device['name']} opened.", device=uuid),
            Check("cupti", "failed", fault, remedies.CUPTI, uuid),
            *_skipped("witness", why="It needs CUPTI.", device=uuid),
        ]
    return [
        Check("gpu", "failed", detail, remedies.gpu(fault), uuid),
        *_skipped("cupti", "witness", why="The GPU did not measure.", device=uuid),
    ]


def _check_toolchains(runner: Runner) -> Iterator[Check]:
    for name, fault in runner.try_toolchains().items():
        if fault is None:
            yield Check(name, "ok", "A job can use it.")
        else:
            yield Check(name, "failed", fault, remedies.TOOLCHAINS[name])


def _check_environment(runners: Runners, environment: Environment) -> Check:
    libraries = environment.libraries()
    reinstall = shell_command("kernelproof libraries install", *libraries)

    def failed(fault: str, remedy: str = f"Run `{reinstall}`.") -> Check:
        return Check("library", "failed", f"The environment {environment.name} {fault}", remedy)

    if not environment.python.exists():
        return failed("has lost its Python.")
    if unmet := environment.unmet_requirements():
        return failed(f"lacks {', '.join(unmet)}.")
    try:
        machine = runners.in_environment(environment).machine
    except RunnerError as error:
        return failed(
            f"does not start: {error}", f"Delete {environment.folder}. Run `{reinstall}`."
        )
    if machine.gpu_fault and runners.machine.first_device("cuda"):
        return failed(f"finds no GPU: {machine.gpu_fault}", remedies.gpu(machine.gpu_fault))
    compiling = [name for name in libraries if "nvcc" in shipped_libraries()[name].compilers]
    if compiling and not machine.nvcc_version:
        return failed(f"finds no nvcc, for {', '.join(compiling)}.", remedies.TOOLCHAINS["nvcc"])
    detail = f"The environment {environment.name} has {', '.join(libraries)}, as pinned."
    return Check("library", "ok", detail)


def _skipped(*names: str, why: str, device: str | None = None) -> list[Check]:
    return [Check(name, "skipped", why, device=device) for name in names]
