"""What this interpreter can measure on, and whether this machine can contain a job."""

import platform
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path

import torch

from runner import toolchains
from runner.backends import BACKENDS
from runner.result import Device, Software
from runner.sandbox.channel import Channel
from runner.sandbox.namespaces import Sandbox
from runner.sandbox.processes import fork_with_channel
from runner.spec import Json, Limits, package_key


@cache
def software() -> Software:
    try:
        triton = metadata.version("triton")
    except metadata.PackageNotFoundError:
        triton = None
    return Software(
        python=platform.python_version(),
        torch=str(torch.__version__),
        cuda=torch.version.cuda,
        triton=triton,
    )


def probe() -> Json:
    # The trial forks, so it comes before CUDA starts.
    sandbox_fault = _try_in_job(_read_python, is_sandboxed=True)
    gpus, gpu_fault = _find_gpus()
    return {
        "devices": [*BACKENDS["cpu"].find_devices(), *gpus],
        "software": software(),
        "toolchains": toolchains.installed(),
        "nvccVersion": toolchains.nvcc_version(),
        "sandboxFault": sandbox_fault,
        "gpuFault": gpu_fault,
        # Where a package is on the path twice, the first is the one that is imported.
        "packages": {
            package_key(found.name): found.version
            for found in reversed(list(metadata.distributions()))
            if found.name
        },
        "localPackages": [
            package_key(found.name)
            for found in metadata.distributions()
            if found.name and '"dir_info"' in (found.read_text("direct_url.json") or "")
        ],
    }


def _find_gpus() -> tuple[list[Device], str | None]:
    """Return the GPUs, or why there are none. A broken driver must not take the CPU with it."""
    if torch.version.cuda is None:
        return [], f"PyTorch {torch.__version__} was built without CUDA."
    try:
        # Unlike `is_available`, this says what is wrong.
        torch.cuda.init()  # type: ignore[no-untyped-call, unused-ignore]
        return BACKENDS["cuda"].find_devices(), None
    except Exception as error:
        return [], _cause(error)


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def try_toolchains(*, is_sandboxed: bool) -> Json:
    return {name: _try_in_job(trial, is_sandboxed) for name, trial in toolchains.TRIALS.items()}


def _read_python() -> None:
    for needed in (sys.executable, torch.__file__):
        Path(needed).open("rb").close()


def _try_in_job(trial: Callable[[], object], is_sandboxed: bool) -> str | None:
    """Run `trial` where a kernel would run, and return why that failed, or None."""
    with tempfile.TemporaryDirectory(prefix="kernelproof-") as folder:
        sandbox = Sandbox(Path(folder).resolve(), Limits(), hidden_paths=(), enabled=is_sandboxed)
        for role in ("judge", "candidate"):
            (sandbox.staging / role).mkdir()

        def inside(channel: Channel) -> None:
            try:
                sandbox.confine("candidate")
                trial()
                channel.send({"fault": None})
            except Exception as error:
                channel.send({"fault": _cause(error)})

        def outside(channel: Channel) -> None:
            try:
                sandbox.open()
                channel.send(fork_with_channel(inside, 1 << 16)[1].receive())
            except OSError as error:
                channel.send({"fault": str(error)})

        fault: str | None = fork_with_channel(outside, 1 << 16)[1].receive()["fault"]
        return fault
