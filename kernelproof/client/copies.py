"""Builds a kernel's copy, vendored or as an archive: its source and what goes with that."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct, to_builtins

from kernelproof.client.answers import Json
from kernelproof.client.errors import KernelproofError
from kernelproof.client.identity import SLUG_PATTERN, content_digest, json_digest, may_be_written

FORMAT = "kernelproof-provenance"
VERSION = 1
SUFFIX = ".kernelproof.json"
NOTICE_SUFFIX = ".NOTICE.txt"
REQUIREMENTS_SUFFIX = ".requirements.txt"
EXAMPLE_SUFFIX, EXAMPLE_NAME = ".example", "example.py"
NOTICE_OPENING = "Vendored with Kernelproof: "
ADAPTER_LINEAGE = "contract/"
ADAPTER_NOTE = "That is the licence of the library that it calls. The adapter's own follows."
PIN = re.compile(r"([\w.-]+)==(\S+)", re.ASCII)
RELEASE = re.compile(r"\d[\w.!]*", re.ASCII)


class JsonPart(Struct, rename="camel"):
    pass


class Identity(JsonPart):
    id: str
    slug: str
    name: str
    digest: str
    revision: str | None
    lineage: str | None

    def __post_init__(self) -> None:
        # Files are named after it.
        if not re.fullmatch(SLUG_PATTERN, self.slug):
            raise ValueError("Expected a name like my-kernel as `slug`")


class LicenseFacts(JsonPart):
    declared: str | None
    concluded: str | None


class Credit(JsonPart):
    text: str
    url: str | None


class File(JsonPart):
    path: str
    digest: str


class ServedCode(JsonPart):
    license: str
    license_id: str
    license_text: str | None
    terms: str | None
    attribution: Credit
    files: Annotated[list[File], Meta(min_length=1)]


class Availability(JsonPart):
    unavailable_reason: str | None
    upstream_url: str | None


class Origin(JsonPart):
    authors: list[str]


class SlugOnly(JsonPart):
    slug: str


class InstallLine(JsonPart):
    command: str


class AdapterLink(JsonPart):
    slug: str
    contract: str


class ParentLibrary(JsonPart):
    name: str
    adapters: list[AdapterLink]


class UsageNeeds(JsonPart):
    install: InstallLine | None = None
    invocation_example: str | None = None
    packages: list[str] = []
    unknown_imports: list[str] = []
    imported_problem_files: list[str] = []
    example_problem_files: list[str] = []
    library: ParentLibrary | None = None

    @property
    def needs_problem(self) -> bool:
        return bool(self.imported_problem_files or self.example_problem_files)


class ProblemFiles(JsonPart):
    """The part of a problem's JSON that says which files it has, and under what terms."""

    files: list[File]
    license: str
    license_text: str | None
    attribution: Credit


@dataclass(frozen=True)
class Companions:
    """What a copy holds beside the kernel's own files, and the lines that credit it."""

    files: dict[str, bytes] = field(default_factory=dict)
    notice: list[str] = field(default_factory=list)


class MeasuredWith(JsonPart):
    versions: dict[str, str]
    observed_at: str


class LaterRevisions(JsonPart):
    latest: SlugOnly | None = None


class Dossier(JsonPart, kw_only=True):
    """The part of an implementation's JSON from which a copy is made."""

    implementation: Identity
    license: LicenseFacts
    source: Availability
    provenance: Origin
    source_code: ServedCode | None
    operation: SlugOnly
    usage: UsageNeeds
    across_versions: list[MeasuredWith] = []
    limitations: list[str] = []
    history: LaterRevisions | None = None


def companions_of(
    dossier: Dossier, problem: ProblemFiles | None, read: Callable[[File], bytes]
) -> Companions:
    """Gather the requirements, the example, and the problem's files that either imports."""
    slug, usage = dossier.implementation.slug, dossier.usage
    files: dict[str, bytes] = {}
    notice = []
    if problem:
        for file in problem.files:
            places = [file.path] * (file.path in usage.imported_problem_files)
            if file.path in usage.example_problem_files:
                places.append(f"{slug}{EXAMPLE_SUFFIX}/{file.path}")
            if places:
                files |= dict.fromkeys(places, read(file))
        notice = [
            f"Files of its problem: {', '.join(files)}",
            f"Problem from {problem.attribution.text}",
            f"Redistributed under {problem.license}",
            *filter(None, [problem.attribution.url]),
            *(["", problem.license_text] if problem.license_text else []),
        ]
    if requirements := requirements_of(dossier):
        files[slug + REQUIREMENTS_SUFFIX] = "".join(f"{one}\n" for one in requirements).encode()
    if usage.invocation_example:
        files[example_path(slug)] = usage.invocation_example.encode()
    return Companions(files, notice)


def requirements_of(dossier: Dossier) -> list[str]:
    """Pin each package to its version in the kernel's latest run, on a GPU if it has had one.

    A kernel without a time takes the pins of its install line.
    """
    stacks = sorted(
        dossier.across_versions, key=lambda one: ("driver" in one.versions, one.observed_at)
    )
    install = dossier.usage.install
    stated = dict(PIN.findall(install.command)) if install else {}
    versions = stacks[-1].versions if stacks else stated
    return [pinned(one, versions.get(one, "")) for one in dossier.usage.packages]


def pinned(package: str, version: str) -> str:
    # A suffix such as +cu130 names a build, which the usual index does not have.
    release = version.partition("+")[0]
    return f"{package}=={release}" if RELEASE.fullmatch(release) else package


def example_path(slug: str) -> str:
    return f"{slug}{EXAMPLE_SUFFIX}/{EXAMPLE_NAME}"


def usage_warnings(dossier: Dossier) -> list[str]:
    """Say what would stop the copied files from running."""
    usage, warnings = dossier.usage, []
    if library := usage.library:
        install = f" Install it: {usage.install.command}" if usage.install else ""
        warnings.append(f"These files work only inside {library.name}.{install}")
        warnings += [
            f"The adapter {adapter.slug} calls it, under the contract {adapter.contract}. "
            "`vendor` and `new --from` take that slug."
            for adapter in library.adapters
        ]
    if usage.unknown_imports:
        warnings.append(
            f"It imports {', '.join(usage.unknown_imports)}, which this copy does not bring and "
            "its requirements do not name."
        )
    return warnings


def evidence_warnings(dossier: Dossier) -> list[str]:
    """Say what is known against the kernel. That may change, so no file of the copy holds it."""
    latest = dossier.history and dossier.history.latest
    return dossier.limitations + ([f"It has a later revision, {latest.slug}."] if latest else [])


def files_of_copy(
    dossier: Dossier,
    code: ServedCode,
    api_url: str,
    read: Callable[[File], bytes],
    companions: Companions | None = None,
) -> dict[str, bytes]:
    companions = companions or Companions()
    identity = dossier.implementation
    notice_name, provenance_name = identity.slug + NOTICE_SUFFIX, identity.slug + SUFFIX
    for path in (*(file.path for file in code.files), *companions.files):
        if not may_be_written(path):
            raise KernelproofError(f"The server names a file {path!r}, which may not be written.")
        if path == notice_name or path.endswith(SUFFIX):
            raise KernelproofError(
                "One of its source files has the name of a notice or provenance file."
            )
    facts = {
        "api": api_url,
        "implementation": to_builtins(identity),
        "authors": dossier.provenance.authors,
        "license": {**to_builtins(dossier.license), "redistributedUnder": code.license_id},
        "attribution": to_builtins(code.attribution),
    }
    files = {file.path: read(file) for file in code.files}
    files |= {path: content for path, content in companions.files.items() if path not in files}
    files[notice_name] = _notice(dossier, code, companions.notice)
    files[provenance_name] = _provenance(facts, files)
    return files


def _notice(dossier: Dossier, code: ServedCode, added: list[str]) -> bytes:
    is_adapter = (dossier.implementation.lineage or "").startswith(ADAPTER_LINEAGE)
    lines = [
        f"{NOTICE_OPENING}{dossier.implementation.slug}",
        f"Files: {', '.join(file.path for file in code.files)}",
        *usage_warnings(dossier),
        "",
        f"Authors: {', '.join(dossier.provenance.authors) or 'not stated'}",
        f"Licence declared: {dossier.license.declared or 'unknown'}",
        f"Licence concluded: {dossier.license.concluded or 'unknown'}",
        *([ADAPTER_NOTE] if is_adapter else []),
        "",
        f"Source code from {code.attribution.text}",
        f"Redistributed under {code.license}",
        *filter(None, [code.terms, code.attribution.url]),
        *(["", code.license_text] if code.license_text else []),
        *(["", *added] if added else []),
    ]
    return ("\n".join(lines).rstrip() + "\n").encode()


def _provenance(facts: Json, files: dict[str, bytes]) -> bytes:
    """Write the provenance file. It holds no date, so vendoring again changes nothing."""
    listing = [{"path": path, "digest": content_digest(body)} for path, body in files.items()]
    document = {"format": FORMAT, "version": VERSION, **facts, "files": listing}
    document["digest"] = json_digest(document)
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()
