"""Kernels, their revisions and their files."""

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from catalog.db.prepared import prepared
from catalog.identity import is_slug
from catalog.models.files import Blob, Takedown, Terms
from catalog.models.identifiers import Published, known_as
from catalog.models.operations import Operation, is_preparing_method
from catalog.models.publishers import Project, Upstream


class ImplementationQuerySet(models.QuerySet["Implementation"]):
    def listed(self) -> "ImplementationQuerySet":
        return self.exclude(
            operation__in=Operation.objects.filter(is_preparing_method()).values("pk")
        )

    def named(self, reference: str) -> "ImplementationQuerySet":
        """A slug with the start of a digest after it names that revision, whatever its slug now."""
        found = known_as(Implementation, reference)
        slug, _, start = reference.rpartition("-")
        if len(start) == 12 and is_slug(reference):
            found |= Q(upstream_slug=slug, digest__startswith=f"sha256:{start}")
        return self.filter(found)


class Implementation(Published):
    """One revision of one kernel."""

    digest = models.TextField(unique=True)
    slug = models.TextField(unique=True)
    # Upstream's slugs repeat. The first to arrive keeps its own, and the rest get a suffix.
    upstream_slug = models.TextField(db_index=True)
    name = models.TextField()
    description = models.TextField(blank=True)
    operation = models.ForeignKey(Operation, models.PROTECT, related_name="implementations")
    project = models.ForeignKey(Project, models.PROTECT, related_name="implementations")
    upstream = models.ForeignKey(Upstream, models.PROTECT, null=True, related_name="+")
    authors = models.JSONField(default=list)
    is_baseline = models.BooleanField(default=False)
    is_model_written = models.BooleanField(default=False)
    # From its publisher's own files, so that no export overrules what they say.
    is_read_directly = models.BooleanField(default=False)

    revision = models.TextField(blank=True, db_index=True)
    # Revisions of one kernel share a lineage, and `sequence` orders them.
    lineage = models.TextField(blank=True)
    sequence = models.BigIntegerField(null=True)
    supersedes_public_id = models.UUIDField(null=True, db_index=True)

    language = models.TextField()
    framework = models.TextField(blank=True)
    entry_path = models.TextField(blank=True)
    entry_symbol = models.TextField(blank=True)
    # The rest of the runner's `Entry`, where it differs from a Python function's.
    entry_options = models.JSONField(default=dict)
    install_kind = models.TextField(blank=True)
    install_command = models.TextField(blank=True)

    # The author's claims. Where it was measured is evidence, and is found through its runs.
    declared_hardware = models.JSONField(default=list)
    declared_architectures = models.JSONField(default=list)
    dtypes = models.JSONField(default=list)

    license_declared = models.TextField(blank=True)
    license_concluded = models.TextField(blank=True)
    license_evidence = models.JSONField(default=list)
    terms = models.ForeignKey(Terms, models.PROTECT, null=True, related_name="+")

    source_url = models.TextField(blank=True)
    imported_at = models.DateTimeField(default=timezone.now)
    manifest = models.JSONField()

    objects = ImplementationQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["lineage", "sequence"])]

    def previous(self) -> "Implementation | None":
        found = [] if self.sequence is None else _before(self.lineage, self.sequence)
        return next(iter(found), None)


@prepared
def _before(lineage: str, sequence: int) -> ImplementationQuerySet:
    earlier = Implementation.objects.filter(lineage=lineage, sequence__lt=sequence)
    return earlier.select_related("terms").order_by("-sequence", "pk")[:1]


class SourceFile(models.Model):
    """A file of an implementation. Its digest is known before, or without, its bytes."""

    implementation = models.ForeignKey(Implementation, models.PROTECT, related_name="files")
    path = models.TextField()
    digest = models.TextField(db_index=True)

    class Meta:
        ordering = ["path"]
        constraints = [
            models.UniqueConstraint(fields=["implementation", "path"], name="unique_source_path")
        ]


def is_taken_down() -> Exists:
    """Match an implementation that has a file under a takedown."""
    blocked = Takedown.in_force().filter(digest=OuterRef("digest"))
    return Exists(SourceFile.objects.filter(Exists(blocked), implementation=OuterRef("pk")))


def is_mirrored() -> Q:
    """Match an implementation that has files, all of which are stored here."""
    files = SourceFile.objects.filter(implementation=OuterRef("pk"))
    missing = files.filter(~Exists(Blob.objects.filter(digest=OuterRef("digest"))))
    return Q(Exists(files)) & ~Q(Exists(missing))
