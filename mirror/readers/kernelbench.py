"""Reads KernelBench's problems: one file, or levels 1 to 3 of a checkout. It runs none of them."""

import ast
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from catalog import models
from catalog.identity import identity_of, manifest, slug_of
from contests.files.documents import MAX_JSON_INTEGER
from mirror.fetch.checkouts import open_checkout
from mirror.fetch.request import Request
from mirror.publish.records import Item, Link, Record, Skip
from mirror.readers.gpumode import problem_records
from mirror.readers.repository import FoundKernel, Repository
from runner import spec
from runner.errors import InputError
from runner.expressions import evaluate
from runner.python_syntax import PARSE_ERRORS, parse_python

PUBLIC_URL = "https://github.com/ScalingIntelligence/KernelBench"
# Level 4 downloads models, and a kernel's sandbox has no network.
LEVELS = (1, 2, 3)
# Its name in a problem's folder.
PROBLEM_FILE = "problem.py"
REFERENCE_CLASS = "Model"
REQUIRED_NAMES = (REFERENCE_CLASS, "get_inputs", "get_init_inputs")
MAX_PROBLEM_BYTES = 256 << 10


def read_problem(content: bytes, name: str, origin: str) -> spec.Problem:
    """Return a problem of one case, which is named by the sizes at the top level of its file."""
    tree = _parsed(content, origin)
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    values = {name: value for node in tree.body for name, value in _assignments(node)}
    if missing := [name for name in REQUIRED_NAMES if name not in defined | values.keys()]:
        raise InputError(
            f"{origin} does not define {' or '.join(missing)}. A problem in one file has the class "
            "Model, and the functions get_inputs and get_init_inputs."
        )
    sizes = {name: size for name, value in values.items() if (size := _size(value)) is not None}
    files = {spec.REFERENCE_FILE: content}
    return spec.Problem(name, files, [spec.Case(sizes)], declared_format="kernelbench")


def resized(problem: spec.Problem, sizes: Mapping[str, object]) -> spec.Problem:
    """Return the problem with other values for some sizes. Sizes made from them change too."""
    known = problem.benchmarks[0].args
    for name, size in sizes.items():
        if name not in known or type(size) is not int:
            names = ", ".join(known) or "none"
            raise InputError(f"A case gives whole numbers for this problem's sizes: {names}.")
    tree = _parsed(problem.files[spec.REFERENCE_FILE], problem.name)
    statements = []
    for node in tree.body:
        changed = [name for name, _ in _assignments(node) if name in sizes]
        statements += [ast.unparse(node), *(f"{name} = {sizes[name]}" for name in changed)]
    return read_problem("\n".join(statements).encode(), problem.name, problem.name)


def entry_symbol(content: bytes) -> str:
    """Name the class to measure: `ModelNew`, or else `Model`, so a problem is its own baseline."""
    is_reference = b"ModelNew" not in content and re.search(rb"^class Model\b", content, re.M)
    return REFERENCE_CLASS if is_reference else "ModelNew"


def _parsed(content: bytes, origin: str) -> ast.Module:
    if len(content) > MAX_PROBLEM_BYTES:
        raise InputError(f"{origin} is larger than {MAX_PROBLEM_BYTES >> 10} KiB.")
    try:
        return parse_python(content)
    except PARSE_ERRORS as error:
        raise InputError(f"{origin} is not Python: {error}") from None


def _size(value: ast.expr | None) -> int | None:
    """Return the whole number that an expression such as `2048 * 2` gives by itself."""
    if value is None or not all(map(_is_integer_arithmetic, ast.walk(value))):
        return None
    try:
        size = evaluate(ast.unparse(value), {})
    except (ValueError, RecursionError):
        return None
    return size if type(size) is int and abs(size) <= MAX_JSON_INTEGER else None


def _is_integer_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return type(node.value) is int
    return isinstance(node, ast.BinOp | ast.operator)


def _assignments(node: ast.stmt) -> Iterator[tuple[str, ast.expr | None]]:
    """Yield each name that a statement assigns, with its expression where that is plain to see."""
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        if isinstance(target, ast.Name):
            yield target.id, node.value
        elif isinstance(target, ast.Tuple):
            values = node.value.elts if isinstance(node.value, ast.Tuple) else []
            for position, part in enumerate(target.elts):
                if isinstance(part, ast.Name):
                    yield part.id, values[position] if len(values) == len(target.elts) else None


def open_problems(request: Request) -> Iterator[Item]:
    checkout = open_checkout(request, PUBLIC_URL)
    root = checkout.target
    folder = root / "KernelBench" if (root / "KernelBench").is_dir() else root
    paths = [path for level in LEVELS for path in sorted(folder.glob(f"level{level}/*.py"))]
    if not paths:
        raise InputError(f"{checkout.name} is not a KernelBench checkout: it has no level1/*.py.")
    repository = Repository(checkout, request.publisher)
    return chain(repository.opening(), _items(repository, paths), repository.closing())


def _items(repository: Repository, paths: list[Path]) -> Iterator[Item]:
    url = repository.checkout.url
    project = models.Project(slug=repository.slug, name=repository.name, repository_url=url)
    yield Record(project, repository.name)
    for path in paths:
        origin = repository.checkout.relative(path)
        try:
            yield from list(_problem_items(repository, path, origin))
        except InputError as error:
            yield Skip(origin, str(error))


def _problem_items(repository: Repository, path: Path, origin: str) -> Iterator[Item]:
    content, level = repository.checkout.read(path), path.parent.name.removeprefix("level")
    slug = slug_of("kernelbench", f"l{level}", path.stem)
    problem = read_problem(content, slug, "it")
    number, _, words = path.stem.partition("_")
    document = manifest("OperationSpec", {"name": slug})
    operation = models.Operation(
        **identity_of(document),
        slug=slug,
        name=f"{words.replace('_', ' ').strip()} (KernelBench {level}.{number})".lstrip(),
        family="kernelbench",
        description=_description(content),
        tags=[f"level-{level}"],
        problem_key=f"kernelbench:{slug}",
        manifest=document,
    )
    yield Record(operation, origin, replaces=("description",))
    conclusion = repository.licenses.conclude({origin: content})
    terms = conclusion.terms(repository.name, repository.checkout.url)
    yield from problem_records(operation.problem_key, problem, origin, terms)
    baseline = models.Implementation(
        slug=slug_of(slug, "reference"),
        name="PyTorch reference",
        lineage=f"kernelbench/{slug}",
        is_baseline=True,
        language="python",
        framework="pytorch",
        entry_path="model.py",
        entry_symbol=REFERENCE_CLASS,
    )
    links = {
        "operation": Link("digest", operation.digest),
        "project": Link("slug", repository.slug),
    }
    yield from repository.revision(
        FoundKernel(baseline, {"model.py": content}, links, origin, origin)
    )


def _description(content: bytes) -> str:
    """Return the first paragraph of the docstring of `Model`."""
    for node in _parsed(content, "it").body:
        if isinstance(node, ast.ClassDef) and node.name == REFERENCE_CLASS:
            words = (ast.get_docstring(node) or "").partition("\n\n")[0].split()
            return "".join(filter(str.isprintable, " ".join(words)))
    return ""
