"""Puts a dispatch package into a folder, with its requirements, its notice and its provenance."""

import json
import re
import shlex
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import to_builtins

from contests.folders import shipped_libraries
from kernelproof.client.copies import NOTICE_OPENING, NOTICE_SUFFIX, SUFFIX, VERSION
from kernelproof.client.identity import json_digest
from kernelproof.client.provenance import DISPATCH_FORMAT, file_state, read_provenance
from kernelproof.client.vendoring import file_states, require_plain_path, write_files
from planning.dispatch.fetching import ShippedKernel, Table
from planning.dispatch.libraries import MIN_SAVED_SHARE, LibraryChoice
from planning.dispatch.python_source import function_name, kernels_of, path_of, python_files
from runner.errors import InputError
from runner.spec import Json, content_digest

PROVENANCE_NAME, NOTICE_NAME = f"dispatch{SUFFIX}", f"dispatch{NOTICE_SUFFIX}"
REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(==[\w.!]+)?", re.ASCII)
BUILD_TOOLS = {"torch": ["ninja"], "tvm-ffi": ["ninja", "apache-tvm-ffi"]}


def write_package(
    folder: Path, tables: Sequence[Table], libraries: Sequence[LibraryChoice], api_url: str
) -> Json:
    """Return a report. An earlier package is replaced, unless one of its files was edited."""
    kernels, mode = kernels_of(tables), tables[0].served["mode"]
    _require_own_name(folder, kernels)
    requirements, notes = _requirements(kernels)
    files = python_files(tables, mode)
    files["requirements.txt"] = "".join(f"{line}\n" for line in requirements).encode()
    files[NOTICE_NAME] = _notice(kernels)
    files[PROVENANCE_NAME] = _provenance(tables, mode, api_url, files)
    for table in tables:
        notes += [f"{one['kernel']} is left out. {one['reason']}" for one in table.passed_over]
        picks = [row["ranking"][0] for row in table.own_rows]
        picks = [pick for pick in picks if pick["limitsSummary"]]
        notes += dict.fromkeys(f"{pick['kernel']}: {pick['limitsSummary']}" for pick in picks)
        if not table.own_rows:
            notes.append(f"{function_name(table)} has no measured case, so it calls its fallback.")
        elif table.needs_prepare:
            notes.append(f"{function_name(table)} has winners that run only through `prepare`.")
    return {
        "functions": [function_name(table) for table in tables],
        "requirements": requirements,
        "libraries": list(libraries),
        "notes": notes,
        "files": _install(folder, files),
    }


def report_lines(report: Json) -> list[str]:
    return [
        *(f"{file['state']:10} {file['path']}" for file in report["files"]),
        f"Functions: {', '.join(report['functions'])}",
        f"Requires: {' '.join(report['requirements'])}",
        *map(_library_line, report["libraries"]),
        *report["notes"],
    ]


def _library_line(one: LibraryChoice) -> str:
    if one["taken"]:
        return f"{one['title']} is taken. {one['reason']}"
    hint = f" `--library {one['name']}` takes it." * (one["savedShare"] >= MIN_SAVED_SHARE)
    return f"{one['title']} is left out. {one['reason']}{hint}"


def _require_own_name(folder: Path, kernels: Sequence[ShippedKernel]) -> None:
    """A package takes its folder's name, and would hide any module that has the same."""
    needed = {name for kernel in kernels for name in kernel.dossier.usage.packages}
    modules = {one.module for one in shipped_libraries().values()}
    taken = {*sys.stdlib_module_names, *modules, *needed, "transformers"}
    if (name := folder.resolve().name) in taken:
        raise InputError(
            f"A package named {name} would hide the real {name} from your program. "
            "Give the folder another name, such as best_kernels."
        )


def _requirements(kernels: Sequence[ShippedKernel]) -> tuple[list[str], list[str]]:
    """Pin each package to the version that was measured, or to the latest of several."""
    versions: dict[str, set[str]] = defaultdict(set, torch=set())
    for kernel in kernels:
        library, measured = kernel.listed["library"], kernel.listed["versions"]
        own = {*measured, *kernel.dossier.usage.packages} - {"driver"}
        named = shlex.split(library["install"].removeprefix("pip install ")) if library else own
        pins = {name: pin for name, _, pin in (one.partition("==") for one in named)}
        # PyTorch brings the Triton that suits it.
        for package in {"torch", *pins, *BUILD_TOOLS.get(kernel.binding, ())} - {"triton"}:
            # A suffix such as +cu130 names a build, which the usual index does not have.
            versions[package] |= {(pins | measured).get(package, "").partition("+")[0]} - {""}
    lines, notes = [], []
    for package, found in sorted(versions.items()):
        ordered = sorted(found, key=lambda one: [int(n) for n in re.findall(r"\d{1,9}", one)])
        lines.append(f"{package}=={ordered[-1]}" if found else package)
        if not REQUIREMENT.fullmatch(lines[-1]):
            raise InputError(f"The server names a requirement {lines[-1]!r}, which is not one.")
        if len(found) > 1:
            notes.append(f"Kernels were measured with {package} {' and '.join(ordered)}.")
    return lines, notes


def _notice(kernels: Sequence[ShippedKernel]) -> bytes:
    lines = [
        f"{NOTICE_OPENING}a dispatch package",
        "The files that are not listed here were written by Kernelproof, under Apache-2.0.",
    ]
    for kernel in kernels:
        code, library = kernel.code, kernel.listed["library"]
        lines += [
            "",
            f"{path_of(kernel)}: {kernel.slug}",
            f"Authors: {', '.join(kernel.dossier.provenance.authors) or 'not stated'}",
            f"Source code from {code.attribution.text}, redistributed under {code.license}",
            *filter(None, [code.terms, code.attribution.url]),
        ]
        if library:
            lines.append(f"It calls {library['package']} ({library['license']}), {library['url']}")
    for text in dict.fromkeys(filter(None, (kernel.code.license_text for kernel in kernels))):
        lines += ["", text]
    return ("\n".join(lines).rstrip() + "\n").encode()


def _provenance(tables: Sequence[Table], mode: str, api_url: str, files: dict[str, bytes]) -> bytes:
    """It holds no date, so writing the same winners again changes nothing."""
    document: Json = {
        "format": DISPATCH_FORMAT,
        "version": VERSION,
        "api": api_url,
        "mode": mode,
        "kernels": [
            {
                "path": path_of(kernel),
                "implementation": to_builtins(kernel.dossier.implementation),
                "license": to_builtins(kernel.dossier.license),
                "versions": kernel.listed["versions"],
            }
            for kernel in kernels_of(tables)
        ],
        "runs": [
            {"contract": table.served["name"], "device": row["device"], "case": row["case"]}
            | {"mode": of_rows, **pick}
            for table in tables
            for of_rows, rows in table.rows.items()
            for row in rows
            for pick in row["ranking"]
        ],
        "files": [{"path": path, "digest": content_digest(body)} for path, body in files.items()],
    }
    document["digest"] = json_digest(document)
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def _install(folder: Path, files: dict[str, bytes]) -> list[Json]:
    """Replace the files of an earlier package that nobody edited, and no others."""
    path = folder / PROVENANCE_NAME
    earlier = read_provenance(path) if path.is_file() else None
    digests = earlier.digests if earlier else {}
    for name in digests:
        require_plain_path(folder, name)
    ours = {n for n, digest in digests.items() if file_state(folder / n, digest) == "unchanged"}
    replaced = ours | ({PROVENANCE_NAME} if earlier else set())
    return write_files(folder, files, file_states(folder, files), replaced)
