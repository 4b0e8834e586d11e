"""Finds where each name in a Python package is defined. Nothing is executed."""

import ast
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

from mirror.readers.library.syntax import dotted, names_set_by, statements
from mirror.readers.library.tree import Tree
from mirror.readers.library.uses import Reference, Uses, imported, note_uses
from runner.python_syntax import PARSE_ERRORS, parse_python

# A syntax tree takes about a kilobyte for each line, so only a few are kept.
KEPT_SYNTAX_TREES = 16


class Symbol(NamedTuple):
    """A name that is defined at the top of a module."""

    module: str
    name: str


@dataclass
class Module:
    definitions: dict[str, Uses] = field(default_factory=dict)
    imports: dict[str, list[Reference]] = field(default_factory=lambda: defaultdict(list))


class Package:
    def __init__(self, tree: Tree, folder: str) -> None:
        self.tree = tree
        self.folder = folder
        self.paths: dict[str, str] = {}
        for path in tree.files(folder, ".py"):
            stem = posixpath.basename(folder) + path[len(folder) : -len(".py")]
            self.paths[stem.removesuffix("/__init__").replace("/", ".")] = path
        self._folders = {
            name.rsplit(".", up + 1)[0] for name in self.paths for up in range(name.count("."))
        }
        self.syntax: Callable[[str], ast.Module | None] = lru_cache(KEPT_SYNTAX_TREES)(self._parse)
        self.module: Callable[[str], Module] = cache(self._summarise)
        self._statements = lru_cache(KEPT_SYNTAX_TREES)(self._statements_by_name)

    def source(self, module: str) -> bytes:
        return self.tree.content(self.paths[module])

    def package_of(self, module: str) -> str:
        """Return the package from which the module's relative imports start."""
        return module if self.paths[module].endswith("/__init__.py") else module.rpartition(".")[0]

    def mentioning(self, *words: bytes) -> Iterator[tuple[str, ast.Module]]:
        """Yield the modules with any of these words. All are parsed, to report broken ones."""
        for name in self.paths:
            if not any(word in self.source(name) for word in words):
                self._parse(name)
            elif syntax := self.syntax(name):
                yield name, syntax

    def holding(self, text: bytes) -> list[str]:
        """Return the modules whose bytes contain `text`, without parsing any."""
        return [name for name in self.paths if text in self.source(name)]

    def statements_of(self, symbol: Symbol) -> list[ast.stmt]:
        """Return the statements that define or change the symbol, in order."""
        return self._statements(symbol.module).get(symbol.name, [])

    def named(self, module: str, expression: ast.expr) -> Symbol | None:
        """Return the definition that a name stands for, if that is one thing and all of it."""
        names = dotted(expression)
        found = list(self._lookup(Reference(module, names), set())) if names else []
        if len(found) == 1 and isinstance(found[0], Reference) and len(found[0].names) == 1:
            return Symbol(found[0].module, found[0].names[0])
        return None

    def resolve(self, reference: Reference, used_in: str) -> list[Symbol | str]:
        """Return each definition that it may stand for, or a sentence on why one is missing."""
        targets: list[Symbol | str] = []
        for found in self._lookup(reference, set(), is_imported=reference.module != used_in):
            if isinstance(found, str):
                targets.append(found)
            else:
                # Of a module that is handed on as a value, any definition may be used.
                names = found.names[:1] or self.module(found.module).definitions
                targets += [Symbol(found.module, name) for name in names]
        return targets

    def definitions_of(self, reference: Reference, used_in: str) -> list[Symbol]:
        """Resolve a reference, except that a module's name stands for none of its definitions."""
        found = self._lookup(reference, set(), is_imported=reference.module != used_in)
        return [Symbol(f.module, f.names[0]) for f in found if isinstance(f, Reference) and f.names]

    def leads_to(self, reference: Reference, symbol: Symbol) -> bool:
        """Say whether the reference means the symbol, even if that is imported and unwritten."""
        if symbol.name in self.module(symbol.module).definitions:
            return symbol in self.definitions_of(reference, "")
        *path, name = (reference.module, *reference.names)
        imports = self.module(".".join(path)).imports.get(name, [])
        return (".".join(path), name) == symbol or Reference(symbol.module, (name,)) in imports

    def used_by(self, symbol: Symbol) -> list[Symbol | str]:
        references = self.module(symbol.module).definitions[symbol.name].references
        return [found for used in references for found in self.resolve(used, symbol.module)]

    def _lookup(
        self, reference: Reference, seen: set[tuple[str, str]], is_imported: bool = False
    ) -> Iterator[Reference | str]:
        name, names = reference
        if name.partition(".")[0] != posixpath.basename(self.folder):
            return
        if not self._is_module(name):
            yield f"the module {name} is not in the tree"
            return
        if not names:
            yield reference
            return
        module, head, inner = self.module(name), names[0], f"{name}.{names[0]}"
        # `from . import x` in a package's own `__init__` comes back here, and means the submodule.
        is_first_visit = (name, head) not in seen
        seen.add((name, head))
        if is_first_visit and (head in module.definitions or head in module.imports):
            if head in module.definitions:
                yield reference
            for target in module.imports.get(head, []):
                yield from self._lookup(target.extended(names[1:]), seen, is_imported=True)
        elif is_imported and self._is_module(inner):
            yield from self._lookup(Reference(inner, names[1:]), seen, is_imported=True)
        elif is_first_visit:
            stars = module.imports.get("*", [])
            found = [match for star in stars for match in self._lookup(star.extended(names), seen)]
            yield from found
            if is_imported and not found and not head.startswith("__"):
                yield f"{inner} has no definition that can be read"

    def _is_module(self, name: str) -> bool:
        return name in self.paths or name in self._folders

    def _parse(self, name: str) -> ast.Module | None:
        path = self.paths.get(name)
        if path is None or (content := self.tree.read(path)) is None:
            return None
        try:
            return parse_python(content)
        except SyntaxError as error:
            self.tree.skip(f"{path}:{error.lineno or 1}", f"it is not valid Python: {error.msg}")
        except PARSE_ERRORS as error:
            self.tree.skip(f"{path}:1", f"it cannot be parsed as Python: {error}")
        return None

    def _statements_by_name(self, name: str) -> dict[str, list[ast.stmt]]:
        syntax, by_name = self.syntax(name), defaultdict(list)
        for statement in statements(syntax.body if syntax else []):
            for defined in names_set_by(statement):
                by_name[defined].append(statement)
        return by_name

    def _summarise(self, name: str) -> Module:
        module = Module()
        if (syntax := self.syntax(name)) is None:
            return module
        package = self.package_of(name)
        top = list(statements(syntax.body))
        # A module's `__getattr__` imports names when they are first asked for.
        lazy = [s.body for s in top if isinstance(s, ast.FunctionDef) and s.name == "__getattr__"]
        for statement in (*top, *statements(lazy[0] if lazy else [])):
            for bound, reference in imported(statement, package):
                if reference not in module.imports[bound]:
                    module.imports[bound].append(reference)
        for statement in top:
            for defined in names_set_by(statement):
                note_uses(statement, name, package, module.definitions.setdefault(defined, Uses()))
        return module
