"""Finds the tests and benchmarks that use a definition of the package."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from mirror.readers.library import syntax
from mirror.readers.library.modules import Package, Symbol
from mirror.readers.library.steps.checklist import words_of
from mirror.readers.library.uses import Reference, imported, outermost_chains
from runner.python_syntax import PARSE_ERRORS, parse_python

WORD = re.compile(rb"\w+")
# It describes a call of the function, and makes none.
DESCRIBING_ATTRIBUTE = "fi_trace"


class _Script(NamedTuple):
    references: set[Reference]
    attributes: set[str]


class Callers:
    def __init__(self, package: Package, paths: Iterable[str]) -> None:
        self._package = package
        # Looking for a name in each file's words spares parsing nearly all of them.
        self._words = {path: set(WORD.findall(package.tree.content(path))) for path in paths}
        self._script = cache(self._read)

    def using(self, symbols: Iterable[Symbol], name: str, method: str = "") -> Iterator[str]:
        """Yield the files that use these symbols, first those that are named after `name`.

        An import alone, a comment, or another library's function of that name is no use.
        """
        wanted = {one: {word.encode() for word in (one.name, method) if word} for one in symbols}
        candidates = [
            (path, symbol)
            for path, found in self._words.items()
            for symbol, words in wanted.items()
            if words <= found
        ]
        for path, symbol in sorted(candidates, key=lambda one: _remoteness(one[0], name)):
            if self._uses(self._script(path), symbol, method):
                yield path

    def _uses(self, script: _Script, symbol: Symbol, method: str) -> bool:
        named = (used for used in script.references if symbol.name in used.names)
        return (not method or method in script.attributes) and any(
            self._package.leads_to(used, symbol) for used in named
        )

    def _read(self, path: str) -> _Script:
        try:
            parsed = parse_python(self._package.tree.content(path))
        except PARSE_ERRORS:
            self._package.tree.skip(f"{path}:1", "it is not valid Python")
            return _Script(set(), set())
        imports, attributes = defaultdict(list), set()
        for node in ast.walk(parsed):
            if isinstance(node, ast.Attribute):
                attributes.add(node.attr)
            for name, reference in _bound_modules(node):
                imports[name].append(reference)
        references = set()
        for chain in outermost_chains([parsed]):
            if DESCRIBING_ATTRIBUTE not in chain:
                references |= {target.extended(chain[1:]) for target in imports.get(chain[0], [])}
                references |= {star.extended(chain) for star in imports.get("*", [])}
        return _Script(references, attributes)


def _bound_modules(node: ast.AST) -> Iterable[tuple[str, Reference]]:
    match node:
        case ast.Import() | ast.ImportFrom():
            return imported(node, "")
        case ast.Assign(
            targets=[ast.Name(id=name)],
            value=ast.Call(args=[ast.Constant(str(module)), *_]) as call,
        ) if syntax.last_name(call) in ("importorskip", "import_module"):
            return [(name, Reference(module, ()))]
    return ()


def _remoteness(path: str, name: str) -> tuple[bool, int, int, str]:
    stem = words_of(posixpath.basename(path).removesuffix(".py"))
    return "/trace" in path, -len(words_of(name) & stem), len(stem), path
