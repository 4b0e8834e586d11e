"""A contract's options: axes, such as a sliding window, that a kernel takes only if it says so.

A kernel that was written for the plain signature must not fail for ignoring one.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from runner.edge_cases.definitions import Definitions
from runner.expressions import evaluate
from runner.spec import Json, Kernel, Problem, Rival

DECLARATION = "OPTIONS"


def options_of(problem: Problem) -> Json:
    """Return each option's default."""
    return dict((problem.definition or {}).get("options", {}))


def sets_option(problem: Problem, case: Json) -> bool:
    return any(case.get(name, usual) != usual for name, usual in options_of(problem).items())


def declared_options(kernel: Kernel) -> list[object]:
    # A file that is not Python, or cannot be read, says so when it is loaded.
    with suppress(SyntaxError, ValueError, KeyError, RecursionError):
        declared = Definitions(kernel.files[kernel.entry.path]).literal(DECLARATION, [])
        return [*declared] if isinstance(declared, list | tuple | set) else []
    return []


def condition_with_options(condition: str | None, kernel: Kernel, options: Json) -> str | None:
    """Add to a kernel's condition that each option which it does not declare has its default."""
    declared = declared_options(kernel) if options else []
    clauses = [f"{name} == {usual!r}" for name, usual in options.items() if name not in declared]
    if not clauses or (condition or "").endswith(added := " and ".join(clauses)):
        return condition
    return f"({condition}) and {added}" if condition else added


def within_options(rival: Rival, problem: Problem) -> Rival:
    condition = condition_with_options(rival.condition, rival.kernel, options_of(problem))
    if condition is None or condition == rival.condition:
        return rival

    def supports(case: Json) -> bool:
        return rival.supports(case) and bool(evaluate(condition, case))

    return replace(rival, supports=supports, condition=condition)


def lacked_options(result: Mapping[str, Any], options: Json) -> list[str]:
    """Return the options for whose lack a kernel was not given an edge case. That is no limit.

    Its reason then quotes the kernel's condition, which holds each of them at its default.
    """
    if result["outcome"] != "refused" or not (case := result["case"]):
        return []
    clauses = re.split(" where | and ", (result["reason"] or "").removesuffix("."))
    return [
        name
        for name, usual in options.items()
        if case.get(name, usual) != usual and f"{name} == {usual!r}" in clauses
    ]


def absent_inputs(definition: Json, case: Json) -> list[str]:
    """Return the conditional inputs that a call of this case is not passed."""
    specs = definition["inputs"].items()
    return [name for name, spec in specs if not evaluate(spec.get("when", "1"), case)]


def conditional_inputs(definition: Json) -> list[str]:
    return [name for name, spec in definition["inputs"].items() if "when" in spec]


def own_dtype(spec: Json, case: Json) -> str | None:
    """Return PyTorch's name for an argument's dtype, or None where it has the case's."""
    return spec.get("dtype") if evaluate(spec.get("dtype_when", "1"), case) else None


def arguments_text(definition: Json, case: Json, source: str) -> list[str]:
    """Return the Python that passes each input of this case from the dict named `source`."""
    absent, keywords = absent_inputs(definition, case), conditional_inputs(definition)
    names = (name for name in definition["inputs"] if name not in absent)
    return [f"{name}=" * (name in keywords) + f"{source}[{name!r}]" for name in names]
