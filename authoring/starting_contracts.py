"""Drafts a contract's folder: a whole new contract, or a library's adapter for one of ours."""

import re
from pathlib import Path
from string import Template

from authoring.starting import scaffold
from authoring.starting_for_contract import baseline_source
from contests.contract import NAME_PATTERN
from contests.folders import (
    LIBRARIES_NAME,
    MANIFEST_NAME,
    shipped_folder,
    shipped_libraries,
    shipped_names,
)
from runner.errors import InputError
from runner.spec import REFERENCE_FILE

# Stands in for a library that is not named. Its package is PyTorch, so it is always installed.
PLACEHOLDER_LIBRARY = "mine"


def own_contract(folder: Path, library: str | None) -> dict[str, bytes]:
    name = folder.resolve().name
    if name in shipped_names():
        raise InputError(f"{name} is one of our contracts. `--extends {name}` adds to it.")
    _require_name(name, "A contract takes its folder's name, which")
    files = scaffold("contract")
    return {
        REFERENCE_FILE: files[REFERENCE_FILE],
        "adapters/pytorch.py": files["adapter.py"],
        **_with_library(files[MANIFEST_NAME], files["adapter.py"], library, contract=name),
    }


def extension(name: str, library: str | None) -> dict[str, bytes]:
    """Its one case is a test of the contract's, which is small enough for a CPU."""
    ours = shipped_folder(name)
    case = ", ".join(f"{axis}: {value}" for axis, value in ours.problem.tests[0].args.items())
    manifest = scaffold("extension")[MANIFEST_NAME]
    return _with_library(
        manifest, baseline_source(ours), library, contract=name, case=f"{{{case}}}"
    )


def _with_library(
    manifest: bytes, adapter: bytes, library: str | None, **fields: str
) -> dict[str, bytes]:
    """Return the manifest with an adapter added at its end, that adapter, and its library."""
    name, templates = (library or PLACEHOLDER_LIBRARY).lower(), scaffold("extension")
    _require_name(name, "The name after --library")
    if name in shipped_libraries():
        raise InputError(f"{name} is one of our libraries. Give yours another name.")
    module, function = name.replace("-", "_"), fields["contract"].replace("-", "_")
    fields |= {
        "library": name,
        "package": library or "torch",
        "module": module,
        "function": function,
    }

    def filled(template: bytes) -> bytes:
        return Template(template.decode()).substitute(fields).encode()

    hint = f"# Call {name} here, in place of PyTorch.\ndef run(".encode()
    return {
        MANIFEST_NAME: filled(manifest + templates["adapter.yml"]),
        LIBRARIES_NAME: filled(templates[LIBRARIES_NAME]),
        f"adapters/{module}.py": adapter.replace(b"def run(", hint),
    }


def _require_name(name: str, subject: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"{subject} must be up to 60 small letters, digits, `-` and `_`.")
