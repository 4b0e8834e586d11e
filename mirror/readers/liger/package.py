"""Finds a kernel's files in Liger's Python package by reading imports. Nothing is run."""

import ast
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from mirror.fetch.checkouts import Checkout
from runner.errors import InputError
from runner.python_syntax import PARSE_ERRORS, parse_python

PACKAGE = "liger_kernel"


class LigerPackage:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._imports = cache(self._read_imports)

    @property
    def is_present(self) -> bool:
        return self._folder(PACKAGE).is_dir()

    def files(self, modules: Sequence[str]) -> dict[str, bytes]:
        """Read these modules and all they import from the package, or none if one is absent."""
        # They come from a file's cells, and must not spell a path elsewhere.
        if not all(part.isidentifier() for module in modules for part in module.split(".")):
            return {}
        paths = [self._file(f"{PACKAGE}.{module}") for module in modules]
        if not all(path.is_file() for path in paths):
            return {}
        for path in paths:
            for module, name in self._imports(path):
                if (found := self._defining(module, name)) and found not in paths:
                    paths.append(found)
        return {self._checkout.relative(path): self._checkout.read(path) for path in paths}

    def _folder(self, module: str) -> Path:
        return self._checkout.root.joinpath("src", *module.split("."))

    def _file(self, module: str) -> Path:
        return Path(f"{self._folder(module)}.py")

    def _defining(self, module: str, name: str, visited: tuple[str, ...] = ()) -> Path | None:
        """Find the file that defines a name. Only that name is followed through an `__init__`."""
        for path in (self._file(module), self._file(f"{module}.{name}")):
            if path.is_file():
                return path
        index = self._folder(module) / "__init__.py"
        if module in visited or not index.is_file():
            return None
        sources = (source for source, exported in self._imports(index) if exported == name)
        source = next(sources, None)
        return self._defining(source, name, (*visited, module)) if source else None

    def _read_imports(self, path: Path) -> list[tuple[str, str]]:
        """Return each imported module of the package, and the name taken from it, if any."""
        try:
            tree = parse_python(self._checkout.read(path))
        except PARSE_ERRORS as error:
            relative = self._checkout.relative(path)
            raise InputError(f"{relative} cannot be read as Python: {error}") from None
        parents = path.parent.relative_to(self._folder(PACKAGE).parent).parts
        imports = (found for node in ast.walk(tree) for found in _imported(node, parents))
        return [(module, name) for module, name in imports if module.split(".")[0] == PACKAGE]


def _imported(node: ast.AST, parents: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, "") for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = parents[: len(parents) - node.level + 1] if node.level else ()
        module = ".".join(filter(None, (*base, node.module)))
        yield from ((module, alias.name) for alias in node.names)
