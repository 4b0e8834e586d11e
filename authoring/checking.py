"""Checks a kernel folder: its manifest, its answers, its time, and where that would rank."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, cast

import msgspec
from django.conf import settings

from authoring.cases import in_pass, with_cases
from authoring.edge_report import edge_lines, edge_rows, failure_among
from authoring.folder_warnings import warnings_of
from authoring.problem_copy import fetch_problem
from authoring.profile_report import profile_lines
from authoring.reports import failure_message, is_inconclusive, result_lines, trial_lines
from authoring.standing import standing_line, standing_of
from contests.bench import edge_problems
from evidence.measuring.measure_jobs import local_device, make_runner, run_options
from kernelproof.client.api import Api
from mirror.readers.kernel_folder import MANIFEST_NAME, read_folder
from mirror.readers.kernel_manifest import KernelFolder
from runner.errors import InputError
from runner.result import Result
from runner.shell import shell_command
from runner.spec import Json, Mode, Pass, Problem, Rival
from runner.trial import Profiled, Trial

# The last two are named after their flags.
Depth = Literal["full", "quick", "tests-only"]


@dataclass(frozen=True)
class CheckOptions:
    """What the author asked of a check."""

    device_kind: str
    mode: Mode
    cases: list[str]
    api_url: str | None
    depth: Depth
    wants_profile: bool
    # Where to write Nsight Compute's report, if not in the home's cache.
    report_path: Path | None
    pass_name: Pass = "forward"


@dataclass
class CheckReport:
    document: Json
    lines: list[str]
    failure: str | None


def check_folder(path: Path, options: CheckOptions, on_step: Callable[[str], None]) -> CheckReport:
    folder = read_folder(path)
    with ExitStack() as stack:
        api = stack.enter_context(Api(options.api_url)) if options.api_url is not None else None
        runner = stack.enter_context(closing(make_runner(stays_warm=options.depth != "full")))
        whole = in_pass(problem_of(folder, api), options.pass_name, api)
        problem = with_cases(whole, options.cases, api)
        device = local_device(runner, options.device_kind)
        command = _command(folder, options, api)
        outcome: Result | Trial
        if options.depth == "full":
            outcome = result = runner.measure(
                folder.kernel, problem, device, on_step, command=command, mode=options.mode
            )
            edges = []
            if problem.format == "contract" and result["status"] == "passed":
                cases = [case.args for case in problem.benchmarks]
                wanted = [
                    (Rival("", folder.kernel), one, False) for one in edge_problems(whole, cases)
                ]
                for report in runner.try_edge_cases(wanted, device, on_step):
                    edges += edge_rows(folder.manifest.name, None, report)
            if failure := failure_among(edges):
                outcome = result = cast(Result, result | failure | {"score": None, "cases": []})
            found = _measured(result, folder, api)
            found.document |= {"edgeCases": edges} if problem.format == "contract" else {}
            found.lines += edge_lines(edges)
        else:
            outcome = runner.check_quickly(
                folder.kernel,
                _only_tests(problem, options) if options.depth == "tests-only" else problem,
                device,
                on_step,
                command=command,
                mode=options.mode,
                cache_key=str(path.resolve()),
            )
            found = CheckReport({**outcome}, trial_lines(outcome), None)
        if outcome["status"] != "passed":
            found.failure = failure_message(outcome)
        elif options.wants_profile:
            profiled = runner.profile(folder.kernel, problem, device, on_step, command=command)
            _add_profile(found, profiled, options.report_path or _default_report_path(folder))
    found.document["warnings"] = warnings_of(folder, outcome)
    found.lines += [f"Warning: {warning}" for warning in found.document["warnings"]]
    return found


def _command(folder: KernelFolder, options: CheckOptions, api: Api | None) -> str:
    """Return the command that repeats this check."""
    return shell_command(
        "kernelproof check",
        folder.path.absolute(),
        case=list(options.cases),
        **{options.depth: options.depth != "full"},
        api=api.public_url if api and folder.problem is None else None,
        **run_options(options.device_kind, options.mode, options.pass_name),
    )


def _only_tests(problem: Problem, options: CheckOptions) -> Problem:
    """Timed cases stand in where a problem has no tests, and are tested where they are named."""
    added = problem.benchmarks if options.cases or not problem.tests else []
    return replace(problem, tests=[*problem.tests, *added], benchmarks=[])


def _measured(result: Result, folder: KernelFolder, api: Api | None) -> CheckReport:
    standing = standing_of(api, folder, result) if api and result["score"] else None
    added = {"inconclusive": is_inconclusive(result), "standing": msgspec.to_builtins(standing)}
    lines = result_lines(result) + ([standing_line(standing)] if standing else [])
    return CheckReport({**result, **added}, lines, None)


def _add_profile(found: CheckReport, profiled: Profiled, report_path: Path) -> None:
    found.document |= {"profile": profiled.profile, "nsightReport": None}
    if profiled.profile is None:
        found.lines += ["", "The profile failed:", *trial_lines(profiled.trial)]
        found.failure = failure_message(profiled.trial)
        return
    found.lines += ["", *profile_lines(profiled.profile)]
    if profiled.nsight_report:
        report_path.parent.mkdir(parents=True, exist_ok=True)
        report_path.write_bytes(profiled.nsight_report)
        found.document["nsightReport"] = str(report_path.absolute())
        found.lines.append(f"Its report, which `ncu-ui` opens, is {report_path}")


def _default_report_path(folder: KernelFolder) -> Path:
    return Path(settings.HOME, "cache/profiles", f"{folder.path.resolve().name}.ncu-rep")


def problem_of(folder: KernelFolder, api: Api | None) -> Problem:
    """Return the folder's own problem, or else the one that the server has for its operation."""
    if folder.problem:
        return folder.problem
    operation = folder.manifest.problem.operation
    if api is None or operation is None:
        raise InputError(
            f"{folder.path} holds no problem. Name one as `problem.path` in {MANIFEST_NAME}, or "
            f"add --api to fetch that of {operation}."
        )
    return fetch_problem(api, operation).problem
