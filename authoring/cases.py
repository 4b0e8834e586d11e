"""Narrows a problem to the cases that an author asks for with `--case`."""

from dataclasses import replace
from pathlib import Path

from authoring.problem_copy import fetch_problem
from contests import bench
from contests.case_text import case_text, read_case
from contests.contract import SLUG_PREFIX
from contests.folders import is_contract_folder, read_folder, shipped_folder, shipped_names
from contests.limits import usual_cases
from kernelproof.client.api import Api
from mirror.readers import kernelbench
from runner.dtypes import dtype_named
from runner.errors import InputError
from runner.options import DECLARATION, options_of, within_options
from runner.spec import Json, Kernel, Pass, Problem, Rival


def in_pass(problem: Problem, pass_name: Pass, origin: Path | Api | None = None) -> Problem:
    """Given a forward problem, return the same contract's in this pass."""
    if pass_name == problem.pass_name:
        return problem
    if problem.format != "contract":
        raise InputError(f"Only a contract has a {pass_name} pass, and {problem.name} is none.")
    if isinstance(origin, Path):
        return read_folder(origin).in_pass(pass_name).problem
    if origin is None or problem.name in shipped_names():
        return shipped_folder(problem.name).in_pass(pass_name).problem
    return fetch_problem(origin, SLUG_PREFIX + problem.name, pass_name).problem


def cases_for(
    kernel: Kernel,
    problem: Problem,
    texts: list[str] | None,
    origin: Path | Api | None,
    device_kind: str,
) -> Problem:
    """Return the problem with the cases that are asked for, or else those to time on this device.

    `origin` is the folder or the server that the problem may have come from.
    """
    problem = with_cases(problem, texts, origin)
    if problem.format != "contract":
        return problem
    takes = within_options(Rival("", kernel), problem).supports
    if texts and (refused := [one for one in problem.benchmarks if not takes(one.args)]):
        raise InputError(
            f"The case {case_text(refused[0].args)} sets an option that the kernel's file does not "
            f"list in {DECLARATION}. The contract has: {', '.join(options_of(problem))}."
        )
    cases = [one.args for one in problem.benchmarks] if texts else usual_cases(problem, device_kind)
    return bench.with_cases(problem, [*filter(takes, cases)])


def with_cases(
    problem: Problem, texts: list[str] | None, origin: Path | Api | None = None
) -> Problem:
    """A contract takes any shape, and one file any sizes. Other problems only have their own."""
    if not texts:
        return problem
    wishes = [read_case(text) for text in texts]
    if isinstance(origin, Path) and is_contract_folder(origin):
        return read_folder(origin).in_pass(problem.pass_name).problem_for(wishes)
    if problem.format == "contract":
        return bench.with_cases(problem, _contract_cases(problem, wishes, origin))
    if problem.format == "kernelbench":
        if len(wishes) > 1:
            raise InputError("A problem in one file has one case, so give --case once.")
        return kernelbench.resized(problem, wishes[0])
    for text, wish in zip(texts, wishes, strict=True):
        if not any(_fits(case.args, wish) for case in problem.benchmarks):
            known = "; ".join(case.label for case in problem.benchmarks)
            raise InputError(f"No timed case has {text}. They are: {known}.")
    kept = [case for case in problem.benchmarks if any(_fits(case.args, one) for one in wishes)]
    return replace(problem, benchmarks=kept)


def _contract_cases(problem: Problem, wishes: list[Json], origin: Path | Api | None) -> list[Json]:
    if problem.name in shipped_names():
        return shipped_folder(problem.name).contract.in_pass(problem.pass_name).cases(wishes)
    cases = [problem.benchmarks[0].args | wish for wish in wishes]
    for case in cases:
        if isinstance(origin, Api):
            # Only the server knows what each axis may be, and it refuses any other value.
            origin.get(
                "contracts",
                problem.name,
                case=case_text(case),
                page="1",
                **{"pass": problem.pass_name},
            )
        case["dtype"] = dtype_named(str(case["dtype"]))
    return cases


def _fits(args: Json, wish: Json) -> bool:
    return all(name in args and str(args[name]) == str(value) for name, value in wish.items())
