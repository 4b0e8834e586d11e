"""Fetches a catalog's problem, and lays it out as the files that it was read from."""

import json
from dataclasses import dataclass

from contests.files.yaml_files import yaml_bytes
from kernelproof.client.api import Api
from kernelproof.client.copies import ProblemFiles
from kernelproof.client.vendoring import download
from mirror.readers.gpumode import TaskConfig
from mirror.readers.kernel_manifest import SUBMISSION
from mirror.readers.kernelbench import PROBLEM_FILE
from runner.errors import InputError
from runner.spec import REFERENCE_FILE, Json, Pass, Problem

NOTICE_NAME = "NOTICE.txt"


class _ProblemDossier(ProblemFiles):
    digest: str
    spec: str


@dataclass(frozen=True)
class ProblemCopy:
    problem: Problem
    notice: str

    def files(self) -> dict[str, bytes]:
        problem = self.problem
        if problem.format == "kernelbench":
            files = {PROBLEM_FILE: problem.files[REFERENCE_FILE]}
        else:
            files = _task_files(problem) if problem.format == "gpumode" else _trace_files(problem)
        name = f"problem.{NOTICE_NAME}" if NOTICE_NAME in files else NOTICE_NAME
        return {**files, name: self.notice.encode()}


def fetch_problem(api: Api, operation: str, pass_name: Pass = "forward") -> ProblemCopy:
    query = {"pass": pass_name}
    dossier = api.get_json(_ProblemDossier, "operations", operation, "problem", **query)
    route = ("operations", operation, "problem", "files")
    files = {file.path: download(api, route, file, **query) for file in dossier.files}
    try:
        problem = Problem.from_json(json.loads(dossier.spec), files)
        is_intact = problem.digest == dossier.digest
    except (LookupError, TypeError, ValueError, RecursionError):
        is_intact = False
    if not is_intact:
        raise InputError(f"The problem of {operation} is not the one that its digest names.")
    lines = [
        f"Problem from {dossier.attribution.text}",
        f"Redistributed under {dossier.license}",
        *filter(None, [dossier.attribution.url]),
        "Kernelproof wrote the list of cases again, and changed no other file.",
        *(["", dossier.license_text] if dossier.license_text else []),
    ]
    return ProblemCopy(problem, "\n".join(lines).rstrip() + "\n")


def _task_files(problem: Problem) -> dict[str, bytes]:
    task: Json = {
        "files": [
            {"name": "submission.py", "source": SUBMISSION},
            *({"name": path, "source": path} for path in problem.files),
        ],
        "lang": "py",
        "ranking_by": problem.ranking_by,
        "ranked_timeout": problem.timeout_s,
        "tests": [case.args for case in problem.tests],
        "benchmarks": [case.args for case in problem.benchmarks],
    }
    if TaskConfig().main in problem.files:
        # The file that `main` names is taken for upstream's harness, and left out.
        task["config"] = {"main": ""}
    if problem.flops:
        task["kernelproof"] = {"flops": problem.flops}
    return {**problem.files, "task.yml": yaml_bytes(task, default_flow_style=None, width=200)}


def _trace_files(problem: Problem) -> dict[str, bytes]:
    """Each workload states its whole tolerance, so no layout's defaults apply."""
    workloads = (
        json.dumps({"axes": case.args, "inputs": case.inputs, "tolerance": case.tolerance}) + "\n"
        for case in problem.benchmarks
    )
    return {
        # The reference is inside the definition.
        **{path: body for path, body in problem.files.items() if path.startswith("tensors/")},
        "definition.json": (json.dumps(problem.definition, indent=2) + "\n").encode(),
        "workload.jsonl": "".join(workloads).encode(),
    }
