"""Lets a kernel's process rebuild the class of an input, such as a dataclass or a module.

A class of `reference.py` travels as source, since a kernel cannot import that file. Any other
travels by name.
"""

import ast
import importlib
import inspect
import sys
from functools import cache
from operator import attrgetter
from types import ModuleType

from runner.python_syntax import parse_python
from runner.spec import Json

REFERENCE_MODULE = "reference"
REBUILT_MODULE = "problem_classes"

_rebuilt = ModuleType(REBUILT_MODULE)
_statements_run: set[str] = set()
_is_judge = False


def refuse_descriptions() -> None:
    """Make this process refuse every description. A kernel could forge one, and it holds code."""
    global _is_judge
    _is_judge = True


def check_is_allowed() -> None:
    if _is_judge:
        raise ValueError("an output may hold only plain data")


def describe(kind: type) -> Json:
    """Return what `resolve` needs. Raises ValueError if the class has no name to be found by."""
    if "<locals>" in kind.__qualname__:
        raise ValueError(f"the class {kind.__name__} is defined inside a function")
    description: Json = {"module": kind.__module__, "name": kind.__qualname__}
    if kind.__module__ == REFERENCE_MODULE:
        outermost = kind.__qualname__.partition(".")[0]
        description["statements"] = _statements_for(outermost, sys.modules[REFERENCE_MODULE])
    return description


def resolve(description: Json) -> type:
    check_is_allowed()
    module = _rebuilt
    if description["module"] == REFERENCE_MODULE:
        # `dataclass` looks a class's module up by name.
        sys.modules[REBUILT_MODULE] = module
        for statement in description["statements"]:
            if statement not in _statements_run:
                exec(statement, vars(module))
                _statements_run.add(statement)
    elif description["module"] != REBUILT_MODULE:
        module = importlib.import_module(description["module"])
    kind: type = attrgetter(description["name"])(module)
    return kind


@cache
def _statements_for(name: str, module: ModuleType) -> list[str]:
    """Return the top-level statements that define `name` and all that it uses, in order."""
    body = parse_python(inspect.getsource(module)).body
    needed, chosen = {name, "*"}, set[int]()
    while found := [i for i, s in enumerate(body) if i not in chosen and _defined(s) & needed]:
        chosen.update(found)
        needed |= {n.id for i in found for n in ast.walk(body[i]) if isinstance(n, ast.Name)}
    futures = "".join(
        f"{ast.unparse(statement)}\n"
        for statement in body
        if isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    )
    return [futures + ast.unparse(body[position]) for position in sorted(chosen)]


def _defined(node: ast.AST) -> set[str]:
    match node:
        case ast.ClassDef() | ast.FunctionDef():
            return {node.name}
        case ast.alias():
            return {node.asname or node.name.partition(".")[0]}
        case ast.Name(ctx=ast.Store()):
            return {node.id}
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))) | ast.comprehension():
            return set()
    return {name for child in ast.iter_child_nodes(node) for name in _defined(child)}
