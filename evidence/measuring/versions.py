"""Reads the software that our runs were measured with, and how a kernel's time moved with it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean

from evidence.models import Cohort, Run


@dataclass(frozen=True)
class Stack:
    """One kernel's runs on one GPU model, under one set of versions."""

    hardware: str
    versions: dict[str, str]
    latest_run: Run
    # Its time over that under the versions before, as a geometric mean of the cohorts of both.
    ratio: float | None
    shared_cohorts: int


def versions_of(run: Run) -> dict[str, str]:
    """Return the versions of the kernel's libraries, PyTorch, Triton and the driver."""
    software = run.manifest.get("environment", {}).get("spec", {}).get("software", {})
    libraries, framework = (
        found if isinstance(found := software.get(key), dict) else {}
        for key in ("libraries", "framework")
    )
    stated = {
        **{
            name: one for name, one in sorted(libraries.items()) if name not in ("python", "triton")
        },
        "torch": framework.get("version"),
        "triton": libraries.get("triton"),
        "driver": software.get("driver"),
    }
    return {name: str(version) for name, version in stated.items() if version}


def stacks_of(timed_runs: Iterable[Run]) -> list[Stack]:
    """Group one kernel's runs by their versions, in the order in which those were first seen."""
    groups: dict[tuple[str, tuple[tuple[str, str], ...]], dict[int, Run]] = defaultdict(dict)
    ours = (run for run in timed_runs if run.cohort.profile == Cohort.Profile.OURS)
    # A job's runs share their time, and PostgreSQL returns them in any order.
    for run in sorted(ours, key=lambda run: (run.observed_at, run.pk)):
        if run.value and not run.all_flags:
            groups[run.cohort.hardware.model, tuple(versions_of(run).items())][run.cohort_id] = run
    stacks = []
    latest: dict[int, Run] = {}
    for (hardware, versions), runs in groups.items():
        ratios = [(runs[pk].value or 1) / (latest[pk].value or 1) for pk in runs.keys() & latest]
        ratio = geometric_mean(ratios) if ratios else None
        newest = max(runs.values(), key=lambda run: run.observed_at)
        stacks.append(Stack(hardware, dict(versions), newest, ratio, len(ratios)))
        latest |= runs
    return stacks
