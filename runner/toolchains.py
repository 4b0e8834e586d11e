"""Finds the compilers and kernel languages that this Python has, and tries them."""

import importlib
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

TRIAL_TIMEOUT_S = 120


def installed() -> list[str]:
    """Name those that a job may need of a worker. This is quick, and runs none of them."""
    found = {
        "cutile": find_spec("cuda") and find_spec("cuda.tile"),
        "nvcc": _find_nvcc(),
        "triton": find_spec("triton"),
        "tvm-ffi": find_spec("tvm_ffi"),
    }
    return [name for name, place in found.items() if place]


def nvcc_version() -> str | None:
    """Return it as 13.0.88, or None where there is no nvcc that runs."""
    with suppress(OSError, subprocess.SubprocessError):
        command = [_find_nvcc() or "nvcc", "--version"]
        printed = subprocess.check_output(command, text=True, timeout=TRIAL_TIMEOUT_S)
        if found := re.search(r"\bV(\d[\d.]*)", printed):
            return found[1]
    return None


def _find_nvcc() -> str | None:
    """Look where PyTorch does, in its order."""
    named = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    folders = [f"{home}/bin" for home in named if home]
    folders += [*os.get_exec_path(), "/usr/local/cuda/bin"]
    return shutil.which("nvcc", path=os.pathsep.join(folders))


def _try_cxx() -> None:
    Path("trial.cpp").write_text("#include <Python.h>\n")
    headers = sysconfig.get_path("include")
    _run(os.environ.get("CXX") or "c++", "-fsyntax-only", f"-I{headers}", "trial.cpp")


def _try_nvcc() -> None:
    Path("trial.cu").write_text("__global__ void trial() {}\n")
    _run(_find_nvcc() or "nvcc", "-c", "trial.cu")


def _run(program: str, *arguments: str) -> None:
    if shutil.which(program) is None:
        raise RuntimeError(f"{program} is not found.")
    done = subprocess.run(
        [program, *arguments], capture_output=True, text=True, timeout=TRIAL_TIMEOUT_S
    )
    if done.returncode != 0:
        errors = [line for line in done.stderr.splitlines() if "error" in line.lower()]
        raise RuntimeError(errors[0] if errors else f"{program} failed: {done.stderr}")


# Each writes to the current folder, and raises if its toolchain does not work.
TRIALS: dict[str, Callable[[], object]] = {
    "c++": _try_cxx,
    "ninja": partial(_run, "ninja", "--version"),
    "nvcc": _try_nvcc,
    "triton": partial(importlib.import_module, "triton"),
    "cutile": partial(importlib.import_module, "cuda.tile"),
    "tvm-ffi": partial(importlib.import_module, "tvm_ffi"),
}
