"""Reads from a kernel's source what its `setup` may keep, without running anything."""

import ast
from collections.abc import Collection

from runner.python_syntax import PARSE_ERRORS, parse_python


def binds(source: str | bytes, name: str) -> bool:
    """Say whether a module may give `name` a value."""
    return bool(_bindings(source, name))


def value_of(source: str, name: str) -> object:
    """Return the constant that a module assigns to `name`, or None."""
    for node in parse_python(source).body if binds(source, name) else ():
        match node:
            case ast.Assign(targets=[ast.Name(id=target)], value=ast.Constant(value=value)):
                if target == name:
                    return value
    return None


def kept_by_setup(source: bytes, static_names: Collection[str]) -> set[str]:
    """Return the static inputs that `setup` may take: all, if it is no plain function."""
    kept = set()
    for node in _bindings(source, "setup"):
        if not isinstance(node, ast.FunctionDef) or node.args.kwarg:
            return {*static_names}
        kept |= {one.arg for one in (*node.args.args, *node.args.kwonlyargs)} & {*static_names}
    return kept


def _bindings(source: str | bytes, name: str) -> list[ast.AST]:
    try:
        waiting: list[ast.AST] = [parse_python(source)]
    except PARSE_ERRORS:
        return []
    found: list[ast.AST] = []
    while waiting:
        match node := waiting.pop():
            case ast.FunctionDef() | ast.ClassDef():
                found += [node] * (node.name == name)
            case ast.alias():
                found += [node] * ((node.asname or node.name) in (name, "*"))
            case ast.Name(ctx=ast.Store()):
                found += [node] * (node.id == name)
            case _:
                waiting += ast.iter_child_nodes(node)
    return found
