"""Works out what a kernel needs beside its own files, in order to run in someone's project."""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import PurePosixPath

from api.common import parts
from api.http.errors import ApiError
from api.implementations import schema
from api.implementations.example import example_script
from api.problem_files.dossier import served_problem
from catalog.contracts import LIBRARY_LINEAGES, adapters_calling, contract_of, is_contract
from catalog.models import Implementation, Operation, read_blobs
from catalog.source import Source
from contests.folders import shipped_libraries
from runner.spec import EDGE_CASES_FILE, NATIVE_SUFFIXES, REFERENCE_FILE, Kernel, Problem

# Only at the start of a line: an indented import may be optional.
IMPORT = re.compile(rb"^(?:from +(\w[\w.]*) +import +\(?(\w*)|import +(\w[\w., ]*))", re.MULTILINE)
# A module's name is never taken for its package's, since anyone may publish under a free name.
PACKAGES = {
    **{name: [name] for name in ("einops", "helion", "numpy", "tilelang", "torch", "triton")},
    "cuda.bindings": ["cuda-bindings"],
    # The `tileiras` extra would pin a `cuda-toolkit` that PyTorch may not accept.
    "cuda.tile": ["cuda-tile", "nvidia-cuda-tileiras"],
    "cutlass": ["nvidia-cutlass-dsl"],
    "tvm_ffi": ["apache-tvm-ffi"],
    "yaml": ["pyyaml"],
}
BUILD_PACKAGES = {"torch": ["ninja", "setuptools"], "tvm-ffi": ["apache-tvm-ffi", "ninja"]}


def usage_of(source: Source) -> schema.Usage:
    kernel = source.implementation
    declared = kernel.manifest["spec"].get("dependencies", [])
    usage: schema.Usage = {
        "install": parts.install(kernel),
        "invocationExample": None,
        "requirements": declared,
        "packages": [],
        "unknownImports": [],
        "importedProblemFiles": [],
        "exampleProblemFiles": [],
        "library": None,
    }
    if kernel.lineage.startswith(LIBRARY_LINEAGES):
        usage["library"] = _library(kernel)
    elif source.why_not_served is None:
        _add_needs(
            usage, source.for_runner(), _served_code(kernel.operation), _packages_for(kernel)
        )
        usage["requirements"] = [*declared, *(p for p in usage["packages"] if p not in declared)]
    return usage


def _library(kernel: Implementation) -> schema.OwningLibrary:
    contracts = {adapter.digest: one.name for one, adapter in adapters_calling(kernel.lineage)}
    adapters = Implementation.objects.filter(digest__in=contracts).order_by("slug")
    return {
        "name": kernel.project.name,
        "adapters": [{"slug": one.slug, "contract": contracts[one.digest]} for one in adapters],
    }


def _served_code(operation: Operation) -> Problem | None:
    """Return the operation's problem without its tensor files, if it may be given out."""
    try:
        stored, _ = served_problem(operation)
    except ApiError:
        return None
    code = {path: digest for path, digest in stored.file_digests.items() if path.endswith(".py")}
    if is_contract(operation):
        code.pop(EDGE_CASES_FILE, None)
    return Problem.from_json(json.loads(stored.spec_json), read_blobs(code))


def _add_needs(
    usage: schema.Usage, kernel: Kernel, problem: Problem | None, known: dict[str, list[str]]
) -> None:
    offered = problem.support_files if problem else {}
    files = dict(kernel.files)
    # A problem's helper may import another.
    while found := _files_of(_imports(files), offered.keys() - files.keys()):
        files |= {path: offered[path] for path in found}
    usage["importedProblemFiles"] = sorted(files.keys() - kernel.files.keys())
    own = {part.removesuffix(".py") for path in files for part in PurePosixPath(path).parts}
    packages = {"torch", *_build_packages(kernel)}
    unknown = set()
    for module in _imports(files):
        top, two = module.partition(".")[0], ".".join(module.split(".")[:2])
        if needed := known.get(two) or known.get(top):
            packages.update(needed)
        elif top not in own and top not in sys.stdlib_module_names:
            unknown.add(top)
    usage["packages"], usage["unknownImports"] = sorted(packages), sorted(unknown)
    if problem and REFERENCE_FILE in problem.files:
        usage["invocationExample"] = example_script(kernel, problem)
        if usage["invocationExample"] and problem.format != "trace":
            usage["exampleProblemFiles"] = sorted(problem.files)


def _build_packages(kernel: Kernel) -> list[str]:
    entry = kernel.entry
    if entry.binding != "python":
        return BUILD_PACKAGES[entry.binding]
    builds = entry.path.endswith(NATIVE_SUFFIXES) or b"cpp_extension" in kernel.files[entry.path]
    return BUILD_PACKAGES["torch"] if builds else []


def _imports(files: dict[str, bytes]) -> set[str]:
    """Return the dotted names that the Python files import whenever they are loaded."""
    names = set()
    for content in (content for path, content in files.items() if path.endswith(".py")):
        for module, member, listed in IMPORT.findall(content):
            items = [b".".join([module, member])] if module else listed.split(b",")
            names |= {item.split()[0].decode() for item in items if item.strip()}
    return names


def _files_of(modules: set[str], paths: Iterable[str]) -> list[str]:
    tops = {module.partition(".")[0] for module in modules}
    return [path for path in paths if PurePosixPath(path).parts[0].removesuffix(".py") in tops]


def _packages_for(kernel: Implementation) -> dict[str, list[str]]:
    """Return what installs each known module. An imported contract may bring libraries."""
    contract = contract_of(kernel.operation)
    brought = [one.library for one in contract.adapters] if contract else []
    # A kernel that needs PyTorch or Triton imports them itself.
    ours = {
        one.module: [one.package, *sorted(one.pins.keys() - {one.package, "torch", "triton"})]
        for one in shipped_libraries().values()
    }
    return {one.module: [one.package] for one in brought} | ours | PACKAGES
