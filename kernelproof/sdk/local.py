"""Measures kernels on this machine, as the commands do. Nothing is stored."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

from kernelproof.client.commands import run_command
from kernelproof.client.remote import Device, Place
from kernelproof.sdk.answers import BenchRow, Measurement

Case = Mapping[str, int | str]
Mode = Literal["device", "eager", "graph"]


def measure(
    kernel: Place,
    problem: Place | None = None,
    *,
    cases: Sequence[Case] = (),
    device: Device = "cuda",
    mode: Mode = "device",
    training: bool = False,
    api: str | None = None,
) -> Measurement:
    """Check and time a kernel's folder, or else a kernel's file on a problem's file or folder.

    For a folder, `api` is the URL of a server to rank it at, and to fetch a missing problem from.
    """
    arguments = [os.path.abspath(kernel), f"--device={device}", f"--mode={mode}", *_flags(cases)]
    arguments += ["--pass=training"] * training
    if problem is None:
        return Measurement.of(run_command("check", [*arguments, *[f"--api={api}"] * bool(api)]))
    return Measurement.of(
        run_command("measure", [*arguments, f"--problem={os.path.abspath(problem)}"])
    )


def bench(
    contract: str,
    *,
    kernels: Sequence[Place] = (),
    cases: Sequence[Case] = (),
    device: Device = "cuda",
    modes: Sequence[Mode] = (),
    training: bool = False,
) -> list[BenchRow]:
    """Measure a contract's installed libraries and your own files, head to head.

    By default it takes the contract's own cases, in every mode. The fastest of each comes first.
    With `training`, it times forward and backward together.
    """
    arguments = [f"--device={device}", *_flags(cases), *(f"--mode={mode}" for mode in modes)]
    arguments += [f"--kernel={os.path.abspath(path)}" for path in kernels]
    arguments += ["--pass=training"] * training
    report = run_command("bench", [*arguments, "--", contract])
    return [BenchRow.of(row, report["edgeCases"]) for row in report["results"]]


def _flags(cases: Sequence[Case]) -> list[str]:
    texts = (",".join(f"{name}={value}" for name, value in case.items()) for case in cases)
    return [f"--case={text}" for text in texts]
