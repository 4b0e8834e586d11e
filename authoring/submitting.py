"""Turns a kernel's folder into a submission, and reads the server's reports on it."""

import base64
from pathlib import Path

from msgspec import Struct

from contests.files.documents import read_bytes
from contests.files.yaml_files import read_yaml, yaml_bytes
from evidence.units import format_value
from kernelproof.client.api import Api
from mirror.readers.kernel_manifest import SUBMISSION, KernelFolder
from mirror.submissions import uploads
from runner.errors import InputError
from runner.spec import REFERENCE_FILE, Json

TASK_NAME = "task.yml"
MAX_LISTED_CHANGES = 10


class Progress(Struct, rename="camel"):
    """What the client relies on in a submission's JSON."""

    id: str
    state: str
    implementation: dict[str, str]
    previous: dict[str, str] | None
    source_available: bool
    jobs: list[Json]


def request_body(folder: KernelFolder, device_kind: str | None) -> Json:
    stated, entry = folder.manifest, folder.manifest.entry
    if stated.license is None:
        raise InputError("A submission needs a `license` in kernel.yml, such as MIT.")
    problem_files = {} if stated.problem.operation else _problem_files(folder)
    uploads.check_size(
        [len(one) for one in (*folder.kernel.files.values(), *problem_files.values())]
    )
    ancestor = stated.derived_from
    optional = {
        "operation": stated.problem.operation,
        "problemFiles": _encoded(problem_files),
        "derivedFrom": ancestor and {"slug": ancestor.slug, "digest": ancestor.digest},
        "device": device_kind,
    }
    kept = ("name", "description", "language", "license", "architectures", "dtypes")
    return {
        **{key: getattr(stated, key) for key in kept},
        **{key: value for key, value in optional.items() if value},
        "files": _encoded(folder.kernel.files),
        "entry": {
            "path": entry.path,
            "symbol": entry.symbol,
            "binding": entry.binding,
            "destinationPassing": entry.destination_passing,
            "compileOptions": entry.compile_options,
        },
    }


def job_line(job: Json) -> str:
    if (run := job["run"]) is None:
        return f"{job['model'] or ('CPU' if job['device'] == 'cpu' else 'GPU')}: {job['detail']}"
    verdict = f"{run['hardware']['model']}: {run['status']}"
    if tally := job.get("cases"):
        return " ".join(filter(None, [f"{verdict}.", tally["summary"], run["reason"]]))
    if run["primary"] is None:
        return f"{verdict}: {run['reason']}"
    place = f"#{run['rank']} of {run['cohortSize']}" if run["rank"] else "not ranked"
    if run.get("inconclusive"):
        place = "inconclusive (too noisy to rank: submit it again)"
    time = format_value(run["primary"]["value"], run["primary"]["unit"])
    return f"{verdict} in {time}, {place}, {run['evidence']}"


def time_changes(api: Api, progress: Progress) -> list[Json]:
    """Return how its time differs from the previous revision's, in each cohort that has both."""
    if progress.previous is None:
        return []
    previous = api.get_json(Json, "implementations", progress.implementation["slug"])["previous"]
    return list(previous["timeChanges"]) if previous else []


def change_lines(changes: list[Json]) -> list[str]:
    """A contract has a cohort for each case and mode, which are too many to list."""
    if len(changes) <= MAX_LISTED_CHANGES:
        return [*map(change_line, changes)]
    moved = [one["changePct"] for one in changes if not one["tied"]]
    faster, slower = sum(pct < 0 for pct in moved), sum(pct > 0 for pct in moved)
    return [
        f"Since the previous revision: faster in {faster} cohorts, slower in {slower}, and tied in "
        f"{len(changes) - faster - slower}. --json lists each."
    ]


def change_line(change: Json) -> str:
    before, after = (
        format_value(change[k]["value"], change[k]["unit"]) for k in ("before", "after")
    )
    return (
        f"Since the previous revision: {change['changePct']:+.1f}%{', a tie' * change['tied']}, "
        f"from {before} to {after} on {change['hardware']['model']}, {change['workloadSummary']}"
    )


def _problem_files(folder: KernelFolder) -> dict[str, bytes]:
    """Returns only the problem's own files, since its folder may also hold secrets."""
    assert folder.problem is not None
    place = folder.path / (folder.manifest.problem.path or "")
    if folder.problem.format == "kernelbench":
        return {"problem.py": folder.problem.files[REFERENCE_FILE]}
    if folder.problem.format == "gpumode":
        return {**folder.problem.files, TASK_NAME: _task_beside_its_files(place, folder.path)}
    wanted = set(folder.problem.files.values())
    sizes_bytes = set(map(len, wanted))

    def belongs(path: Path) -> bool:
        first = path.relative_to(place).parts[0]
        if first in ("definition.json", "workload.jsonl", "definitions", "workloads"):
            return True
        return path.stat().st_size in sizes_bytes and path.read_bytes() in wanted

    return {
        path.relative_to(place).as_posix(): read_bytes(path, folder.path)
        for path in sorted(place.rglob("*"))
        if path.is_file() and not path.name.startswith(".") and belongs(path)
    }


def _task_beside_its_files(place: Path, within: Path) -> bytes:
    """GPU MODE's tasks share files, such as `../utils.py`, that lie outside their own folder."""
    task = read_yaml(place / TASK_NAME, Json, within)
    for file in task["files"]:
        if file["source"] != SUBMISSION:
            file["source"] = file["name"]
    return yaml_bytes(task, default_flow_style=None)


def _encoded(files: dict[str, bytes]) -> list[Json]:
    return [
        {"path": path, "content": base64.b64encode(content).decode(), "encoding": "base64"}
        for path, content in files.items()
    ]
