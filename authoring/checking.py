"""Checks a kernel folder: its manifest, its answers, its time, and where that would rank."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, cast

import msgspec
from django.conf import settings

from authoring.cases import cases_for, in_pass
from authoring.edge_report import edge_lines, edge_rows, failure_among
from authoring.folder_warnings import warnings_of
from authoring.problem_copy import fetch_problem
from authoring.profile_report import profile_lines
from authoring.reports import failure_message, is_inconclusive, result_lines, trial_lines
from authoring.rivals import standing_by_case, standing_lines
from authoring.standing import standing_line, standing_of
from contests.bench import Entrant, plan_bench, try_edge_cases
from contests.folders import shipped_folder, shipped_names
from contests.runners import Runners
from evidence.measuring.measure_jobs import local_device, make_runner, run_options
from kernelproof.client.api import Api
from mirror.readers.kernel_folder import MANIFEST_NAME, read_folder
from mirror.readers.kernel_manifest import KernelFolder
from runner.client import Runner
from runner.errors import InputError
from runner.options import options_of
from runner.result import Device, Result
from runner.shell import shell_command
from runner.spec import Json, Mode, Pass, Problem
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
        problem = cases_for(folder.kernel, whole, options.cases, api, options.device_kind)
        device = local_device(runner, options.device_kind)
        command = _command(folder, options, api)
        outcome: Result | Trial
        if options.depth == "full":
            result = runner.measure(
                folder.kernel, problem, device, on_step, command=command, mode=options.mode
            )
            if problem.format == "contract":
                adapters = []
                if problem.name in shipped_names():
                    adapters = shipped_folder(problem.name).in_pass(options.pass_name).entrants
                entrant = Entrant(folder.manifest.name, folder.kernel)
                found = judge_for_contract(result, entrant, whole, adapters, api, runner, on_step)
            else:
                found = _measured(result, folder, api)
            outcome = cast(Result, found.document)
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


def judge_for_contract(
    result: Result,
    entrant: Entrant,
    problem: Problem,
    adapters: list[Entrant],
    api: Api | None,
    runners: Runners,
    on_step: Callable[[str], None],
) -> CheckReport:
    """Go on from a contract's timed cases to its edge cases, and then to the rivals."""
    cases = [timed["args"] for timed in result["cases"] if result["status"] == "passed"]
    (edges,) = edge_rows_of([entrant], problem, cases, runners, result["device"], on_step)
    if failure := failure_among(edges):
        result = cast(Result, result | failure | {"score": None, "cases": []})
    lines, standing = result_lines(result, is_contracts=True), None
    options = options_of(problem)
    if result["score"]:
        places = standing_by_case(result, problem, adapters, api, runners, on_step)
        lines += standing_lines(places, options, has_server=api is not None)
        standing = {"place": None, "reason": "A contract ranks each case apart.", "cases": places}
    added = {"inconclusive": is_inconclusive(result), "standing": standing, "edgeCases": edges}
    return CheckReport(
        {**result, **added}, [*lines, *edge_lines(edges, {problem.name: options})], None
    )


def edge_rows_of(
    entrants: list[Entrant],
    problem: Problem,
    cases: list[Json],
    runner: Runner,
    device: Device,
    on_step: Callable[[str], None],
) -> list[list[Json]]:
    """Try each kernel on a contract's edge cases, in the dtypes of these cases."""
    plans = [plan_bench(problem, cases, [one], runner.machine, device) for one in entrants]
    return [
        [row for one, report in tried for row in edge_rows(one.name, one.library, report)]
        for tried in try_edge_cases(plans, runner, device, on_step)
    ]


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
