"""Turns a kernel that an account sends into records, and publishes them."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from django.db.models import OuterRef, Subquery

from catalog import models
from catalog.identity import distinct_slug, identity_of, manifest, slug_of
from evidence.measuring.recording import SUBMISSIONS_SLUG
from evidence.measuring.requirements import SUBMISSIONS_KIND
from evidence.refresh import refresh
from jobs.locks import Lock
from mirror.publish.publishing import publish
from mirror.publish.records import Link, Record, file_records, with_terms
from mirror.readers import gpumode, kernel_folder
from mirror.readers.kernel_manifest import Manifest
from mirror.submissions.licensing import conclude
from runner import spec
from runner.errors import InputError

ORIGIN = "The submission"
# These are stored, and count in the digest, where they differ from the values given here.
ENTRY_OPTIONS: spec.Json = {"binding": "python", "destination_passing": None, "compile_options": {}}


@dataclass(frozen=True)
class SubmittedKernel:
    author: str
    manifest: Manifest
    files: dict[str, bytes]
    # None where the manifest names an operation.
    problem: spec.Problem | None


def project_slug(author: str) -> str:
    return f"submitter-{author}"


def submissions_upstream() -> models.Upstream:
    facts = {"name": "Submitted here", "kind": SUBMISSIONS_KIND}
    return models.Upstream.objects.get_or_create(slug=SUBMISSIONS_SLUG, defaults=facts)[0]


def store(submission: SubmittedKernel) -> tuple[models.Implementation, bool]:
    """Return the stored revision, and whether it is new. The caller must lock the author."""
    operation, problem_records = _operation(submission)
    row = _implementation(submission, operation)
    known = models.Implementation.objects.filter(digest=row.digest)
    found = known.first()
    if found and not problem_records:
        return found, False
    submissions_upstream()
    records = [*problem_records, *([] if found else _records(submission, row, operation))]
    report = publish(records, lock=Lock.SUBMISSION)
    if report.skips:
        raise InputError(report.skips[0].reason)
    return known.get(), found is None


def correct(kernel: models.Implementation, name: str, description: str, language: str) -> bool:
    """Change what is no part of a revision's identity, and say whether it differed."""
    stated = {"name": f"{name} {kernel.revision}", "description": description, "language": language}
    if not models.Implementation.objects.filter(pk=kernel.pk).exclude(**stated).update(**stated):
        return False
    kernel.refresh_from_db()
    refresh(operation_ids=[kernel.operation_id])
    return True


def revision_of(submission: SubmittedKernel) -> models.Implementation:
    """Return the revision that `store` would: a stored one, or else a row that is not saved."""
    row = _implementation(submission, _operation(submission)[0])
    return models.Implementation.objects.filter(digest=row.digest).first() or row


def named_operation(reference: str) -> models.Operation:
    found = models.Operation.objects.filter(models.known_as(models.Operation, reference)).first()
    if found is None:
        raise InputError(f"No operation is known as {reference!r}.")
    if found.current_problem() is None:
        raise InputError(f"Nothing could check it. {found.why_no_problem()}")
    return found


def _operation(submission: SubmittedKernel) -> tuple[models.Operation, list[Record]]:
    """Return the operation that judges a submission, and the records of any problem that is new."""
    if slug := submission.manifest.problem.operation:
        return named_operation(slug), []
    problem = submission.problem
    assert problem is not None
    keys = models.Problem.objects.filter(digest=problem.digest).values("key")
    for same in models.Operation.objects.filter(problem_key__in=keys).order_by("pk"):
        current = same.current_problem()
        # A submitted problem only ever gains cases, and an earlier copy does not take them away.
        if current and (current.digest == problem.digest or is_submitted(same)):
            return same, []
    _refuse_taken_down(map(spec.content_digest, problem.files.values()))
    terms = conclude(submission.manifest, problem.files).terms(submission.author, "")
    if own := _extended_operation(submission.author, problem):
        return own, list(gpumode.problem_records(own.problem_key, problem, ORIGIN, terms))
    document = manifest("OperationSpec", {"problemDigest": problem.digest})
    operation = models.Operation(
        **identity_of(document),
        slug=slug_of("submitted", submission.author, submission.manifest.name),
        name=submission.manifest.name,
        family="submitted",
        description=f"{submission.author} submitted this problem, with its reference and checks.",
        problem_key=f"submitted:{problem.digest}",
        manifest=document,
    )
    stored = gpumode.problem_records(operation.problem_key, problem, ORIGIN, terms)
    return operation, [Record(operation, ORIGIN), *stored]


def is_submitted(operation: models.Operation) -> bool:
    return operation.problem_key.startswith("submitted:")


def _extended_operation(author: str, problem: spec.Problem) -> models.Operation | None:
    """Return the operation that this author brought, if `problem` is its own with more cases."""
    kernels = models.Implementation.objects.order_by("pk")
    # The first kernel of a submitted operation came with its problem.
    founder = kernels.filter(operation=OuterRef("pk")).values("project__slug")[:1]
    operations = models.Operation.objects.filter(family="submitted").alias(by=Subquery(founder))
    files = {path: spec.content_digest(content) for path, content in problem.files.items()}
    for operation in operations.filter(by=project_slug(author)).order_by("-pk"):
        stored = operation.current_problem() if is_submitted(operation) else None
        if stored is None or stored.file_digests != files:
            continue
        earlier = spec.Problem.from_json(json.loads(stored.spec_json), problem.files)
        has_all = all(case in problem.tests for case in earlier.tests)
        has_all &= all(case in problem.benchmarks for case in earlier.benchmarks)
        widened = replace(earlier, tests=problem.tests, benchmarks=problem.benchmarks)
        if has_all and widened.digest == problem.digest:
            return operation
    return None


def _refuse_taken_down(digests: Iterable[str]) -> None:
    if models.Takedown.in_force().filter(digest__in=set(digests)).exists():
        raise InputError("One of these files was taken down here.")


def _implementation(
    submission: SubmittedKernel, operation: models.Operation
) -> models.Implementation:
    kernel = kernel_folder.kernel_of(submission.manifest, submission.files, ORIGIN)
    digests = {path: spec.content_digest(content) for path, content in kernel.files.items()}
    _refuse_taken_down(digests.values())
    stated, author = submission.manifest, submission.author
    entry = vars(kernel.entry)
    options = {name: entry[name] for name, usual in ENTRY_OPTIONS.items() if entry[name] != usual}
    # Neither its name nor its description: with other words it is still the same kernel.
    facts = {
        "author": author,
        "operation": operation.digest,
        "files": digests,
        "entry": {"path": entry["path"], "symbol": entry["symbol"], **options},
        "license": stated.license,
        "architectures": sorted(stated.architectures),
        "dtypes": sorted(stated.dtypes),
    }
    document = manifest("ImplementationRevision", facts)
    previous = _previous(author, stated.name, operation)
    sequence = (previous.sequence or 0) + 1 if previous else 1
    slug = f"{slug_of(author, stated.name)}-v{sequence}"
    identity = identity_of(document)
    # Here, so that the page of the kernel that has the slug does not call this one its namesake.
    if models.Implementation.objects.filter(slug=slug).exists():
        slug = distinct_slug(slug, identity["digest"])
    return models.Implementation(
        **identity,
        slug=slug,
        upstream_slug=slug,
        name=f"{stated.name} v{sequence}",
        description=stated.description,
        authors=[author],
        is_read_directly=True,
        revision=f"v{sequence}",
        lineage=previous.lineage if previous else f"{project_slug(author)}/{operation.digest}",
        sequence=sequence,
        language=stated.language,
        entry_path=kernel.entry.path,
        entry_symbol=kernel.entry.symbol,
        entry_options=options,
        declared_architectures=stated.architectures,
        dtypes=stated.dtypes,
        manifest=document,
    )


def _previous(author: str, name: str, operation: models.Operation) -> models.Implementation | None:
    """Find the author's latest revision, also under an earlier version of their own problem."""
    own = models.Implementation.objects.filter(project__slug=project_slug(author)).order_by("pk")
    related = own.filter(operation__digest=operation.digest).last()
    if related is None and is_submitted(operation):
        namesakes = own.filter(operation__family="submitted", name__startswith=f"{name} v")
        related = namesakes.last()
    return related and own.filter(lineage=related.lineage).last()


def _records(
    submission: SubmittedKernel, row: models.Implementation, operation: models.Operation
) -> Iterator[Record]:
    project = models.Project(slug=project_slug(submission.author), name=submission.author)
    yield Record(project, ORIGIN)
    links = {
        "operation": Link("digest", operation.digest),
        "project": Link("slug", project.slug),
        "upstream": Link("slug", SUBMISSIONS_SLUG),
    }
    conclusion = conclude(submission.manifest, submission.files)
    row.license_declared, row.license_concluded = conclusion.declared, conclusion.concluded
    row.license_evidence = conclusion.evidence
    yield from with_terms(Record(row, ORIGIN, links), conclusion.terms(submission.author, ""))
    yield from file_records(row, submission.files, ORIGIN)
