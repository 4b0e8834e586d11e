"""What kernels compute, at which sizes, and the reference code that checks them."""

import json

from django.db import models
from django.db.models import Q
from django.utils import timezone

from catalog.db.prepared import prepared
from catalog.models.files import Terms, read_blobs
from catalog.models.identifiers import Published
from runner import spec

# A library's methods that only prepare for its kernel. The first release imported them as kernels.
PREPARING_METHODS = (".__init__", ".plan", ".workspace_size")


def is_preparing_method() -> Q:
    """Match the operations of those methods, which open by their slugs and are in no list."""
    return Q(*(Q(name__endswith=name) for name in PREPARING_METHODS), _connector=Q.OR)


class Operation(Published):
    digest = models.TextField(unique=True)
    slug = models.TextField(unique=True)
    name = models.TextField()
    family = models.TextField()
    description = models.TextField(blank=True)
    tags = models.JSONField(default=list)
    # Names the problem that checks its kernels. Either may be imported first.
    problem_key = models.TextField(blank=True, db_index=True)
    # A file that its problem needs, and that an import did not find.
    missing_file = models.TextField(blank=True, default="", db_default="")
    manifest = models.JSONField()

    def problem_key_of(self, pass_name: spec.Pass) -> str:
        """Only a contract has a problem for the training pass."""
        return self.problem_key + ":training" * (pass_name == "training")

    def current_problem(self, pass_name: spec.Pass = "forward") -> "Problem | None":
        return next(iter(_latest_problem(self.problem_key_of(pass_name))), None)

    def why_no_problem(self) -> str:
        """Explain why `current_problem` is None."""
        if self.missing_file:
            return (
                f"The workloads of {self.slug} need tensor files that its import did not find, "
                f"such as {self.missing_file}. Fetch them, and import it again."
            )
        return f"No reference code for {self.slug} is imported."


class OperationAlias(models.Model):
    operation = models.ForeignKey(Operation, models.PROTECT, related_name="aliases")
    name = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "name"], name="unique_alias")]


class Workload(Published):
    """One case of an operation, or a suite of cases that is scored as a whole."""

    digest = models.TextField(unique=True)
    operation = models.ForeignKey(Operation, models.PROTECT, related_name="workloads")
    label = models.TextField()
    dtypes = models.JSONField(default=list)
    manifest = models.JSONField()

    @property
    def cases(self) -> list[spec.Json]:
        workload = self.manifest["spec"]
        return [case.get("axes", {}) for case in workload.get("cases", [workload])]


class Problem(models.Model):
    """One revision of the reference code and cases that make an operation measurable."""

    key = models.TextField()
    digest = models.TextField()
    # Text, because the order of a definition's keys is the order of its arguments.
    spec_json = models.TextField()
    file_digests = models.JSONField()
    # Importing a revision again makes it the current one again.
    imported_at = models.DateTimeField(default=timezone.now)
    # Without them it checks kernels here, and its files are not served.
    terms = models.ForeignKey(Terms, models.PROTECT, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "digest"], name="unique_problem")]

    def for_runner(self) -> spec.Problem:
        return spec.Problem.from_json(json.loads(self.spec_json), read_blobs(self.file_digests))


@prepared
def _latest_problem(key: str) -> "models.QuerySet[Problem]":
    return Problem.objects.filter(key=key).order_by("-imported_at")[:1]
