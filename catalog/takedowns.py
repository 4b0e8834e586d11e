"""Finds the files that a takedown names, and all that holds them."""

import re
from itertools import groupby
from operator import itemgetter

from django.db.models import Q, QuerySet
from django.db.models.functions import Length

from catalog.identity import DIGEST_PATTERN
from catalog.licenses import identify_text
from catalog.models import Blob, Implementation, Operation, Problem, Skill, SkillFile, SourceFile
from contests.files.text import as_text
from runner.errors import InputError
from runner.spec import content_digest, tree_digest

# Every package has an empty file, and nobody owns it.
EMPTY_DIGEST = content_digest(b"")
LICENSE_PATH = r"(^|/)[^/]*(licen[cs]e|copying)[^/]*$|(^|/)licen[cs]es/"
# A file with only blank lines and licence tags, as many an `__init__.py` is.
BARE_FILE, MAX_BARE_BYTES = re.compile(rb"(?:\s|(?:#|//) *SPDX-License-Identifier:.*$)*", re.M), 100


def digests_of(
    reference: str, paths: list[str], *, all_revisions: bool, with_stock: bool = False
) -> set[str]:
    """Return the files to take down, for an implementation, a skill or one file's digest.

    Stock files are every author's, so they count only if they are named, or `with_stock`.
    """
    if (owner := owner_named(reference)) is None:
        if not re.fullmatch(DIGEST_PATTERN, reference) or reference == EMPTY_DIGEST:
            raise InputError(f"No implementation or skill is known as {reference!r}.")
        if paths or all_revisions:
            raise InputError("A digest names one file. --file and --all-revisions need a slug.")
        return {reference}
    files = _files_of(owner, all_revisions=all_revisions and bool(owner.lineage))
    if paths:
        files = files.filter(path__in=paths)
        if unknown := set(paths) - set(files.values_list("path", flat=True)):
            raise InputError(f"{owner.slug} has no file {min(unknown)!r}.")
    digests = set(files.values_list("digest", flat=True)) - {EMPTY_DIGEST}
    if not (paths or with_stock):
        digests -= _stock_among(files)
    if not digests:
        raise InputError(f"{owner.slug} has no source to take down.")
    return digests


def _stock_among(files: QuerySet[SourceFile] | QuerySet[SkillFile]) -> set[str]:
    """Return the files that hold a standard licence's text, or its tag, and nothing else."""
    blobs = Blob.objects.alias(size_bytes=Length("content"))
    tiny = blobs.filter(digest__in=files.values("digest"), size_bytes__lte=MAX_BARE_BYTES)
    texts = blobs.filter(digest__in=files.filter(path__iregex=LICENSE_PATH).values("digest"))
    return {
        *(one.digest for one in tiny if BARE_FILE.fullmatch(one.content)),
        *(one.digest for one in texts if identify_text(as_text(bytes(one.content)))),
    }


def owner_named(reference: str) -> Implementation | Skill | None:
    """Find a kernel or a skill by its slug, its id, its digest, or the digest of its tree."""
    owner = (
        Implementation.objects.named(reference).first() or Skill.objects.named(reference).first()
    )
    if owner or not re.fullmatch(DIGEST_PATTERN, reference) or is_known_file(reference):
        return owner
    # Tree digests are not stored, and a takedown is rare enough to compute them all.
    kinds = ((Implementation, SourceFile, "implementation_id"), (Skill, SkillFile, "skill_id"))
    for kind, files, column in kinds:
        rows = files._base_manager.order_by(column).values_list(column, "path", "digest")
        for pk, tree in groupby(rows.iterator(), itemgetter(0)):
            if tree_digest({path: digest for _, path, digest in tree}) == reference:
                return kind.objects.get(pk=pk)
    return None


def is_known_file(digest: str) -> bool:
    tables = (Blob, SourceFile, SkillFile)
    return any(table._base_manager.filter(digest=digest).exists() for table in tables)


def unshared(digests: set[str], owner: Implementation | Skill) -> set[str]:
    """Keep the files that no kernel or skill holds but the owner, in any of its revisions."""
    is_own = Q(lineage=owner.lineage) if owner.lineage else Q(digest=owner.digest)
    of_kernels = SourceFile.objects.filter(digest__in=digests).exclude(
        implementation__in=Implementation.objects.filter(is_own)
    )
    of_skills = SkillFile.objects.filter(digest__in=digests).exclude(
        skill__in=Skill.objects.filter(is_own)
    )
    shared = (
        files.order_by().values_list("digest", flat=True) for files in (of_kernels, of_skills)
    )
    return digests.difference(*shared)


def _files_of(
    owner: Implementation | Skill, *, all_revisions: bool
) -> QuerySet[SourceFile] | QuerySet[SkillFile]:
    if not all_revisions:
        return owner.files.all()
    if isinstance(owner, Skill):
        return SkillFile.objects.filter(skill__lineage=owner.lineage)
    return SourceFile.objects.filter(implementation__lineage=owner.lineage)


def slugs_with(digests: set[str], kind: type[Implementation | Skill] = Implementation) -> list[str]:
    return [slug for slug, _ in holders(digests, kind)]


def holders(digests: set[str], kind: type[Implementation | Skill]) -> list[tuple[str, str]]:
    """Return the slug and the name of each kernel or skill that holds one of the files."""
    found = kind.objects.filter(files__digest__in=digests).distinct()
    return list(found.order_by("slug").values_list("slug", "name"))


def problem_files(digests: set[str]) -> list[tuple[Operation, str, str]]:
    """Return each operation whose problem holds one of the files, with its path and digest."""
    held = {
        (key, path, digest)
        for key, files in Problem.objects.values_list("key", "file_digests").iterator()
        for path, digest in files.items()
        if digest in digests
    }
    operations = Operation.objects.filter(problem_key__in={key for key, _, _ in held})
    return [
        (operation, path, digest)
        for operation in operations.only("slug", "name", "problem_key").order_by("slug")
        for key, path, digest in sorted(held)
        if key == operation.problem_key
    ]
