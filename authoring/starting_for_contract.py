"""Drafts a kernel for a contract. It is right from the start, since it begins as an adapter."""

import ast
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from msgspec import structs

from authoring import starting
from catalog.identity import slug_of
from contests.contract import BASELINE_LIBRARY, SLUG_PREFIX
from contests.facts import ContractArgument, Signature, signature_of
from contests.files.text import as_text
from contests.folders import ADAPTER_ENTRY, ContractFolder, shipped_folder, shipped_names
from kernelproof.client.api import Api
from kernelproof.client.copies import JsonPart
from kernelproof.client.errors import KernelproofError
from mirror.readers.kernel_manifest import EntrySection, Manifest, ProblemSection
from runner.errors import InputError
from runner.options import DECLARATION
from runner.python_syntax import parse_python

RUN = """

def run({parameters}):
    # So far {language} only copies the answer. Move the work into it, and drop `compute`.
    {outputs} = compute({arguments})
    return {launches}
"""
TITLES = {"triton": "Triton", "cuda": "CUDA", "cutile": "cuTile"}


class _Library(JsonPart):
    name: str


class _Kernel(JsonPart):
    slug: str
    library: _Library | None
    source: str | None


class _Contract(JsonPart):
    signature: Signature
    kernels: list[_Kernel]


def draft(folder: Path, name: str, language: str, api_url: str) -> starting.Draft:
    if name in shipped_names():
        shipped = shipped_folder(name)
        signature, found = signature_of(shipped.contract), _from_shipped(folder, shipped)
    else:
        with Api(api_url) as api:
            signature, found = _from_server(folder, name, api)
    if language == "torch":
        return found
    templates, entry = starting.scaffold("for_contract"), found.manifest.entry.path
    template = templates[f"{language}.py"].decode()
    files = {entry: _launching(language, template, as_text(found.files[entry]), signature).encode()}
    files |= {"kernel.cu": templates["kernel.cu"]} if language == "cuda" else {}
    paths = [*dict.fromkeys([*found.manifest.files, *files])]
    manifest = structs.replace(found.manifest, language=starting.LANGUAGES[language], files=paths)
    return replace(found, manifest=manifest, files=found.files | files)


def _from_shipped(folder: Path, shipped: ContractFolder) -> starting.Draft:
    manifest = Manifest(
        name=slug_of(folder.resolve().name),
        language=starting.LANGUAGES["torch"],
        license=starting.SCAFFOLD_LICENSE,
        files=["kernel.py"],
        entry=EntrySection(path="kernel.py", symbol=ADAPTER_ENTRY.symbol),
        dtypes=shipped.contract.dtypes,
        problem=ProblemSection(operation=SLUG_PREFIX + shipped.contract.name),
    )
    files = {"kernel.py": baseline_source(shipped), "LICENSE": starting.LICENSE_TEXT}
    return starting.Draft(manifest, files)


def _from_server(folder: Path, name: str, api: Api) -> tuple[Signature, starting.Draft]:
    """Start from an imported contract's PyTorch adapter, or else from any that is served."""
    try:
        contract = api.get_json(_Contract, "contracts", name, page="1")
    except KernelproofError as error:
        ours = ", ".join(shipped_names())
        raise InputError(f"{name!r} is none of our contracts ({ours}). {error}") from None
    libraries = {k.slug: k.library.name for k in contract.kernels if k.library and k.source}
    if not libraries:
        raise InputError(f"The server has no adapter of {name} to start from.")
    slug = min(libraries, key=lambda slug: libraries[slug] != BASELINE_LIBRARY)
    found = starting.from_catalog(folder, api, slug, accept_unknown_license=False)
    return contract.signature, found


def baseline_source(ours: ContractFolder) -> bytes:
    """Return the PyTorch adapter that takes the most cases, with the signature in a comment."""
    cases = ours.contract.default_cases
    kernel = max(
        ours.entrants,
        key=lambda one: (one.library == BASELINE_LIBRARY, sum(map(one.rival.supports, cases))),
    ).kernel
    header, _, code = kernel.files[kernel.entry.path].partition(b"\n")
    signature = signature_of(ours.contract)
    lines = [
        f"{ours.contract.title}. Tensors have the case's dtype, unless another is named.",
        *(f"Takes {_described(one)}" for one in signature["inputs"]),
        *(f"Returns {_described(one)}" for one in signature["outputs"]),
    ]
    if options := [axis["name"] for axis in signature["axes"] if axis["optIn"]]:
        lines.append(f"It gets only the options that {DECLARATION} lists, of: {', '.join(options)}")
    return b"\n".join([header, *(f"# {line}".encode() for line in lines), code])


def _described(one: ContractArgument) -> str:
    shape = "a number" if one["shape"] is None else f"[{', '.join(map(str, one['shape']))}]"
    notes = [
        f"{one['dtype']} if {one['dtypeWhen']}" if one["dtypeWhen"] else one["dtype"],
        "static" * one["static"],
        "may be overwritten" * one["overwritten"],
        one["when"] and f"by keyword, if {one['when']}",
    ]
    return f"{one['name']}: {', '.join([shape, *filter(None, notes)])}"


def _launching(language: str, template: str, adapter: str, signature: Signature) -> str:
    """Rename the adapter's `run`, and add one that passes each output through the template."""
    try:
        functions = [one for one in parse_python(adapter).body if isinstance(one, ast.FunctionDef)]
    except SyntaxError:
        functions = []
    if (run := next((one for one in functions if one.name == "run"), None)) is None:
        raise InputError("Its adapter has no `def run` to start from. Leave out --language.")
    lines = adapter.splitlines()
    lines[run.lineno - 1] = lines[run.lineno - 1].replace("def run", "def compute", 1)
    head, imports, body = _parts("\n".join(lines))
    _, more_imports, kernel = _parts(template)
    outputs = [one["name"] for one in signature["outputs"]]
    entry = RUN.format(
        parameters=ast.unparse(run.args),
        arguments=", ".join(
            [
                *(one.arg for one in run.args.args),
                *(f"{k.arg}={k.arg}" for k in run.args.kwonlyargs),
            ]
        ),
        language=TITLES[language],
        outputs=", ".join(outputs),
        launches=", ".join(f"launch({name})" for name in outputs),
    )
    imports = sorted(
        {*imports, *more_imports}, key=lambda line: ("__future__" not in line, line.split()[1])
    )
    return "\n".join([*head, *imports, "", kernel, "", "", body, ""]) + entry


def _parts(source: str) -> tuple[list[str], list[str], str]:
    """Split a file into its opening comments, the imports that follow them, and the rest."""
    lines, nodes = source.splitlines(), parse_python(source).body
    head = [*takewhile(lambda line: line.startswith("#"), lines)]
    imports = [*takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), nodes)]
    end = imports[-1].end_lineno if imports else len(head)
    return head, [*map(ast.unparse, imports)], "\n".join(lines[end:]).strip("\n")
