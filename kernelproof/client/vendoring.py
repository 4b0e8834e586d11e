"""Copies one implementation into a user's folder. Every check comes before the first write."""

import os
import secrets
from functools import partial
from pathlib import Path, PurePosixPath

from kernelproof.client import copies, provenance
from kernelproof.client.answers import Json
from kernelproof.client.api import Api
from kernelproof.client.copies import SUFFIX, Companions, Dossier, File, Identity, files_of_copy
from kernelproof.client.errors import KernelproofError
from kernelproof.client.identity import content_digest, may_be_written
from kernelproof.client.replacing import replace_files


def vendor(api: Api, reference: str, folder: Path, *, accept_unknown_license: bool) -> Json:
    dossier = api.get_json(Dossier, "implementations", reference, include="source")
    identity = dossier.implementation
    warnings = copies.usage_warnings(dossier) + copies.evidence_warnings(dossier)
    companions = _fetch_companions(api, dossier)
    for path in dossier.usage.imported_problem_files:
        if path in companions.files and _is_anothers(
            folder, path, companions.files[path], identity
        ):
            del companions.files[path]
            warnings.append(f"It imports its problem's {path}. {folder / path} differs, and stays.")
    files = fetch_copy(
        api, dossier, accept_unknown_license=accept_unknown_license, companions=companions
    )
    example = copies.example_path(identity.slug)
    return {
        "slug": identity.slug,
        "files": _install(folder, files, identity),
        "requirements": copies.requirements_of(dossier),
        "example": example if example in files else None,
        "warnings": warnings,
    }


def _fetch_companions(api: Api, dossier: Dossier) -> Companions:
    route = ("operations", dossier.operation.slug, "problem")
    problem = api.get_json(copies.ProblemFiles, *route) if dossier.usage.needs_problem else None
    return copies.companions_of(dossier, problem, partial(download, api, (*route, "files")))


def _is_anothers(folder: Path, path: str, content: bytes, identity: Identity) -> bool:
    """Tell whether another file has this name, and no earlier copy of this kernel brought it."""
    if provenance.file_state(folder / path, content_digest(content)) != "edited":
        return False
    return not any(path in one.digests and _is_same(one, identity) for one in _copies_in(folder))


def fetch_copy(
    api: Api,
    dossier: Dossier,
    *,
    accept_unknown_license: bool,
    companions: Companions | None = None,
) -> dict[str, bytes]:
    """Downloads a kernel's source, and returns it with its notice and its provenance file."""
    identity, code = dossier.implementation, dossier.source_code
    if code is None:
        see = f" See {dossier.source.upstream_url}" if dossier.source.upstream_url else ""
        raise KernelproofError(
            f"{identity.slug} cannot be vendored. {dossier.source.unavailable_reason}{see}"
        )
    if dossier.license.concluded is None and not accept_unknown_license:
        raise KernelproofError(
            f"The licence of {identity.slug} is unknown. This copy is redistributed under "
            f"{code.license}. Read those terms, then add --accept-unknown-license."
        )
    route = ("implementations", identity.slug, "source")
    return files_of_copy(dossier, code, api.public_url, partial(download, api, route), companions)


def download(api: Api, route: tuple[str, ...], file: File, **query: str) -> bytes:
    if not may_be_written(file.path):
        raise KernelproofError(f"The server names a file {file.path!r}, which may not be written.")
    content = api.get(*route, *file.path.split("/"), **query)
    if content_digest(content) != file.digest:
        raise KernelproofError(f"{file.path} arrived with another digest than {file.digest}.")
    return content


def _install(folder: Path, files: dict[str, bytes], identity: Identity) -> list[Json]:
    states = file_states(folder, files)
    in_the_way = {path for path, state in states.items() if state == "edited"}
    return write_files(folder, files, states, _untouched_earlier_copy(folder, identity, in_the_way))


def file_states(folder: Path, files: dict[str, bytes]) -> dict[str, str]:
    """Say of each file whether the folder lacks it, has it, or has other content in its place."""
    for path in files:
        require_plain_path(folder, path)
    return {p: provenance.file_state(folder / p, content_digest(body)) for p, body in files.items()}


def write_files(
    folder: Path, files: dict[str, bytes], states: dict[str, str], replaced: set[str]
) -> list[Json]:
    """Put `files` in place of the earlier copy `replaced`, unless any other file is in the way."""
    if blocked := sorted(p for p in files if states[p] == "edited" and p not in replaced):
        raise KernelproofError(
            f"{folder / blocked[0]} exists with other content, so nothing was written. "
            "Move it away, or choose another folder."
        )
    changed = {path: content for path, content in files.items() if states[path] != "unchanged"}
    removed = sorted(replaced - files.keys())
    if (changed or removed) and (failure := replace_files(folder, changed, removed)):
        raise KernelproofError(failure)
    written = {"missing": "written", "edited": "replaced", "unchanged": "unchanged"}
    return [{"path": path, "state": written[state]} for path, state in states.items()] + [
        {"path": path, "state": "removed"} for path in removed
    ]


def _untouched_earlier_copy(folder: Path, identity: Identity, in_the_way: set[str]) -> set[str]:
    """Returns the files of an earlier copy of this kernel, if none of them has been edited."""
    present = _copies_in(folder)
    for earlier in present:
        # Two kernels can have a file in common, and then it is not this one's to replace.
        shared = {path for other in present if other is not earlier for path in other.digests}
        own = {earlier.name, *earlier.digests}
        if own & shared & in_the_way or own.isdisjoint(in_the_way):
            continue
        states = {
            provenance.file_state(folder / p, digest) for p, digest in earlier.digests.items()
        }
        if _is_same(earlier, identity) and states == {"unchanged"}:
            for name in earlier.digests:
                require_plain_path(folder, name)
            return own - shared
    return set()


def _copies_in(folder: Path) -> list[provenance.Provenance]:
    return list(filter(None, map(provenance.read_provenance, sorted(folder.glob(f"*{SUFFIX}")))))


def _is_same(earlier: provenance.Provenance, identity: Identity) -> bool:
    return earlier.slug == identity.slug or (
        identity.lineage is not None and earlier.lineage == identity.lineage
    )


def require_plain_path(folder: Path, path: str) -> None:
    """A link anywhere below the folder could lead the write outside it."""
    target = folder / path
    parents = [folder / parent for parent in PurePosixPath(path).parents[:-1]]
    if link := next((step for step in [target, *parents] if step.is_symlink()), None):
        raise KernelproofError(f"{link} is a symbolic link, so nothing was written.")
    if target.exists() and not target.is_file():
        raise KernelproofError(f"{target} is not a file, so nothing was written.")
    if blocker := next((p for p in [folder, *parents] if p.exists() and not p.is_dir()), None):
        raise KernelproofError(f"{blocker} is not a folder, so nothing was written.")


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".kernelproof-{secrets.token_hex(8)}")
    try:
        draft.write_bytes(content)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
