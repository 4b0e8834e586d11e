"""Loads what ships with Kernelproof: the starter pack's kernels and results, and our skills."""

from collections.abc import Iterator
from pathlib import Path

from django.db import transaction
from msgspec import Struct

from catalog import models
from catalog.identity import identity_of, manifest
from contests.files.documents import read_bytes
from contests.files.yaml_files import read_yaml
from contests.saved import parse_result
from evidence.measuring.recording import (
    OUR_SLUG,
    Finding,
    check_finding,
    our_upstream,
    record_results,
)
from jobs.locks import Lock, advisory_lock
from kernelproof.client.identity import json_digest
from mirror.fetch.checkouts import Checkout
from mirror.publish.publishing import publish
from mirror.publish.records import Item, Link, Record, Report, Skip, file_records
from mirror.readers import gpumode
from mirror.readers.licensing import terms_row
from mirror.readers.repository import Repository
from mirror.readers.skills.folders import read_skills
from mirror.readers.skills.rows import skill_items
from runner.errors import InputError
from runner.spec import Entry, content_digest

AUTHOR = "The Kernelproof authors"
LICENSE = "Apache-2.0"
TERMS = {"license_id": LICENSE, "license_name": LICENSE, "attribution": AUTHOR}
OUR_LINKS = {"upstream": Link("slug", OUR_SLUG), "terms": Link("digest", json_digest(TERMS))}
LINE_NAMES = {"torch": "PyTorch", "triton": "Triton", "cuda": "CUDA"}


class StarterRevision(Struct):
    file: str
    line: str
    revision: int
    language: str
    summary: str
    architectures: list[str]


@transaction.atomic
def load_starter(root: Path) -> Report:
    """Add whatever of the pack the catalog lacks."""
    folders = sorted(path.parent for path in root.glob("*/task.yml"))
    advisory_lock(Lock.IMPORT)
    our_upstream()
    report = publish(_items(folders))
    findings = []
    for folder in folders:
        for path in sorted(folder.glob("results/*.json")):
            try:
                findings.append(_finding(folder, path))
            except InputError as error:
                report.skip(Skip(path.name, str(error)))
    for _, is_new in record_results(findings):
        (report.added if is_new else report.unchanged)["runs"] += 1
    return report


@transaction.atomic
def load_skills(folder: Path) -> Report:
    """Add the skills of a plain folder as our own. One that has changed gets a new revision."""
    advisory_lock(Lock.IMPORT)
    root, upstream = folder.resolve(), our_upstream()
    # Not as a git checkout: a clone and an installed package must load the same.
    checkout = Checkout(root, root, upstream.name)
    skills = read_skills(checkout, lambda step: None)
    return publish(skill_items(Repository(checkout, slug=upstream.slug), skills))


def _slug(folder: Path) -> str:
    return f"starter-{folder.name}"


def _items(folders: list[Path]) -> Iterator[Item]:
    project = models.Project(slug=OUR_SLUG, name="Kernelproof", license=LICENSE)
    yield Record(project, "starter")
    terms = terms_row(**TERMS)
    for folder in folders:
        task, problem = gpumode.read_task(folder, folder.name)
        document = manifest("OperationSpec", {"name": _slug(folder)})
        operation = models.Operation(
            **identity_of(document),
            slug=_slug(folder),
            name=task.kernelproof.title,
            family=task.kernelproof.family,
            description=(task.description or "").strip(),
            problem_key=f"starter:{folder.name}",
            manifest=document,
        )
        yield Record(operation, folder.name)
        yield from gpumode.problem_records(operation.problem_key, problem, folder.name, terms)
        links = {"operation": Link("digest", operation.digest)}
        for alias in task.kernelproof.aliases:
            yield Record(models.OperationAlias(name=alias), folder.name, links)
        for revision in read_yaml(folder / "kernels.yml", list[StarterRevision]):
            yield from _revision(folder, operation, task.kernelproof.dtypes, revision)


def _revision(
    folder: Path, operation: models.Operation, dtypes: list[str], revision: StarterRevision
) -> Iterator[Record]:
    path = folder / revision.file
    content = read_bytes(path)
    spec = {"operation": operation.digest, "files": {path.name: content_digest(content)}}
    document = manifest("ImplementationRevision", spec)
    slug = f"{operation.slug}-{revision.line}-v{revision.revision}"
    implementation = models.Implementation(
        **identity_of(document),
        slug=slug,
        upstream_slug=slug,
        name=f"{LINE_NAMES[revision.line]} v{revision.revision}",
        description=revision.summary,
        authors=[AUTHOR],
        revision=f"v{revision.revision}",
        lineage=f"{operation.slug}/{revision.line}",
        sequence=revision.revision,
        language=revision.language,
        framework="pytorch",
        entry_path=path.name,
        entry_symbol=Entry.symbol,
        declared_architectures=revision.architectures,
        dtypes=dtypes,
        license_declared=LICENSE,
        license_concluded=LICENSE,
        manifest=document,
    )
    links = {"operation": Link("digest", operation.digest), "project": Link("slug", OUR_SLUG)}
    yield Record(implementation, slug, links | OUR_LINKS)
    yield from file_records(implementation, {path.name: content}, slug)


def _finding(folder: Path, path: Path) -> Finding:
    result = parse_result(read_bytes(path), str(path))
    candidates = models.Implementation.objects.filter(
        operation__problem_key=f"starter:{folder.name}",
        entry_path=result["kernel"]["entry"].partition("::")[0],
    )
    implementation = candidates.order_by("pk").last()
    problem = implementation.operation.current_problem() if implementation else None
    if implementation is None or problem is None:
        raise InputError("The pack has no such kernel.")
    finding = Finding(result, implementation, problem.for_runner())
    check_finding(*finding)
    return finding
