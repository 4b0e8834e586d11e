"""Writes a new kernel folder, from a scaffold or from a catalogued kernel."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from authoring.problem_copy import fetch_problem
from catalog.identity import slug_of
from catalog.licenses import spdx_expression, standard_text
from kernelproof.client import vendoring
from kernelproof.client.api import Api, Refusal
from kernelproof.client.copies import Dossier, JsonPart, usage_warnings
from mirror.readers import kernel_folder as folders
from mirror.readers.kernel_manifest import Ancestor, EntrySection, Manifest, ProblemSection
from runner.dtypes import CASE_DTYPES
from runner.errors import InputError
from runner.spec import NATIVE_SUFFIXES, Binding, Entry

SCAFFOLDS = Path(__file__).with_name("scaffolds")
# Keeps them from being taken for modules of the service, which has no PyTorch.
SCAFFOLD_SUFFIX = ".txt"
SCAFFOLD_LICENSE = "Apache-2.0"
LICENSE_TEXT = (standard_text(SCAFFOLD_LICENSE) or "").encode()
PROBLEM_FOLDER = "problem"
# Each with the catalog's name for it.
LANGUAGES = {"torch": "python", "triton": "triton", "cuda": "cuda", "cutile": "cutile"}
ARCHITECTURES = ["sm_80", "sm_90", "sm_100"]


@dataclass(frozen=True)
class Draft:
    manifest: Manifest
    files: dict[str, bytes]
    warnings: list[str] = field(default_factory=list)


class _EntryOptions(JsonPart):
    binding: Binding
    destination_passing: bool | None
    compile_options: dict[str, list[str]]


class _Interface(JsonPart):
    language: str
    symbol: str | None
    source_path: str | None
    entry_options: _EntryOptions


class _Support(JsonPart):
    architectures: list[str]
    dtypes: list[str]


class _Dossier(Dossier):
    interface: _Interface
    support: _Support


def from_scaffold(folder: Path, language: str) -> Draft:
    files = scaffold(language)
    manifest = Manifest(
        name=slug_of(folder.resolve().name),
        language=LANGUAGES[language],
        license=SCAFFOLD_LICENSE,
        files=list(files),
        entry=EntrySection(path="kernel.py", symbol=Entry.symbol),
        architectures=ARCHITECTURES,
        dtypes=[*CASE_DTYPES],
        problem=ProblemSection(path=PROBLEM_FOLDER),
    )
    files["LICENSE"] = LICENSE_TEXT
    return Draft(manifest, files | _in_problem_folder(scaffold(PROBLEM_FOLDER)))


def from_catalog(folder: Path, api: Api, reference: str, *, accept_unknown_license: bool) -> Draft:
    dossier = api.get_json(_Dossier, "implementations", reference, include="source")
    files = vendoring.fetch_copy(api, dossier, accept_unknown_license=accept_unknown_license)
    assert dossier.source_code is not None
    paths = [file.path for file in dossier.source_code.files]
    identity, support = dossier.implementation, dossier.support
    problem = ProblemSection(operation=dossier.operation.slug)
    warnings = usage_warnings(dossier) if dossier.usage.library else []
    try:
        copy = fetch_problem(api, dossier.operation.slug)
    except Refusal as refusal:
        if refusal.code != "PROBLEM_NOT_AVAILABLE":
            raise
        warnings.append(f"{refusal} To check it, add a problem and name it as `problem.path`.")
    else:
        # A contract is Kernelproof's own or the server's, so its name is enough.
        if copy.problem.format != "contract":
            problem.path, problem.digest = PROBLEM_FOLDER, copy.problem.digest
            files = _merged(files, _in_problem_folder(copy.files()))
    manifest = Manifest(
        name=slug_of(folder.resolve().name),
        language=slug_of(dossier.interface.language).replace("-", "_")[:40],
        license=spdx_expression(dossier.license.concluded or ""),
        files=paths,
        entry=_entry(dossier.interface, paths),
        architectures=[name for name in support.architectures if folders.is_architecture(name)],
        dtypes=[name for name in support.dtypes if folders.is_dtype(name)],
        problem=problem,
        derived_from=Ancestor(slug=identity.slug, digest=identity.digest, api=api.public_url),
    )
    return Draft(manifest, files, warnings)


def files_of(draft: Draft) -> dict[str, bytes]:
    files = _merged(draft.files, {folders.MANIFEST_NAME: folders.manifest_bytes(draft.manifest)})
    _require_readable(files)
    return files


def write(folder: Path, files: dict[str, bytes]) -> list[str]:
    """Write every file, or none if one is in the way, and return their paths."""
    for path in files:
        vendoring.require_plain_path(folder, path)
        if (folder / path).exists():
            raise InputError(f"{folder / path} exists, so nothing was written.")
    for path, content in files.items():
        vendoring.write_whole(folder / path, content)
    return sorted(files)


def _require_readable(files: dict[str, bytes]) -> None:
    with tempfile.TemporaryDirectory() as name:
        try:
            write(Path(name), files)
            folders.read_folder(Path(name))
        except (InputError, OSError) as error:
            cause = str(error).replace(f"{name}/", "")
            raise InputError(f"It does not fit a kernel folder: {cause}") from None


def _entry(interface: _Interface, paths: list[str]) -> EntrySection:
    path = next((one for one in paths if one == interface.source_path), paths[0])
    options = msgspec.structs.asdict(interface.entry_options)
    if options["binding"] == "python" and path.endswith(NATIVE_SUFFIXES):
        options["binding"] = "torch"
    return EntrySection(path=path, symbol=interface.symbol or Entry.symbol, **options)


def scaffold(name: str) -> dict[str, bytes]:
    paths = sorted((SCAFFOLDS / name).glob(f"*{SCAFFOLD_SUFFIX}"))
    return {path.stem: path.read_bytes() for path in paths}


def _in_problem_folder(files: dict[str, bytes]) -> dict[str, bytes]:
    return {f"{PROBLEM_FOLDER}/{path}": content for path, content in files.items()}


def _merged(files: dict[str, bytes], added: dict[str, bytes]) -> dict[str, bytes]:
    if taken := files.keys() & added.keys():
        raise InputError(f"The kernel has a file {min(taken)} of its own. `vendor` can copy it.")
    return files | added
