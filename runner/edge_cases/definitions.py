"""Reads Python source without running it, to copy a function with all that it needs."""

import ast
from collections.abc import Iterable

from runner.python_syntax import parse_python


class Definitions:
    """The top-level statements of one file, by the names that they bind."""

    def __init__(self, source: bytes | str, file_name: str = "") -> None:
        text = source if isinstance(source, str) else source.decode("utf-8-sig")
        self._lines = text.replace("\r\n", "\n").split("\n")
        self._body = parse_python(text, file_name).body
        self._by_name: dict[str, list[ast.stmt]] = {}
        for node in self._body:
            for name in _bound_by(node):
                self._by_name.setdefault(name, []).append(node)
        self.functions = {n.name: n for n in self._body if isinstance(n, ast.FunctionDef)}

    def literal(self, name: str, default: object) -> object:
        """Raise a ValueError unless one statement gives the name a plain value, or none does."""
        match self._by_name.get(name):
            case None:
                return default
            case [ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value)]:
                return plain_value(value, name)
        raise ValueError(f"{name} must be set once, at the top level")

    @property
    def own_names(self) -> set[str]:
        """The names that it binds other than by an import."""
        own = (node for node in self._body if not isinstance(node, ast.Import | ast.ImportFrom))
        return {name for node in own for name in _bound_by(node)}

    def parameters(self, function: str) -> list[str]:
        arguments = self.functions[function].args
        return [one.arg for one in (*arguments.args, *arguments.kwonlyargs)]

    def source_of(self, names: Iterable[str], *, with_docstrings: bool = True) -> list[str]:
        """Return the statements that bind these names and all that those use, in order."""
        needed: set[ast.stmt] = set()
        pending = list(names)
        while pending:
            for node in {*self._by_name.get(pending.pop(), [])} - needed:
                needed.add(node)
                pending += [one.id for one in ast.walk(node) if isinstance(one, ast.Name)]
        return [self._text(node, with_docstrings) for node in self._body if node in needed]

    def _text(self, node: ast.stmt, with_docstrings: bool) -> str:
        first = min(one.lineno for one in (node, *getattr(node, "decorator_list", [])))
        numbers = set(range(first, (node.end_lineno or first) + 1))
        if not with_docstrings and isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
            numbers -= set(range(node.body[0].lineno, (node.body[0].end_lineno or 0) + 1))
        return "\n".join(self._lines[number - 1] for number in sorted(numbers))


def plain_value(node: ast.expr | None, owner: str) -> object:
    try:
        return ast.literal_eval(node) if node else None
    except ValueError:
        raise ValueError(f"{owner} takes only plain values, such as 8, and no formula") from None


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.FunctionDef() | ast.ClassDef():
            return [node.name]
        case ast.Import() | ast.ImportFrom():
            return [(one.asname or one.name).partition(".")[0] for one in node.names]
        case ast.Name(ctx=ast.Store()):
            return [node.id]
    return [name for child in ast.iter_child_nodes(node) for name in _bound_by(child)]
