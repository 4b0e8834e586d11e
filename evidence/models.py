"""Stores runs, which are append-only, with their cohorts and all that is derived from them."""

from functools import cached_property
from typing import Any, NoReturn, TypeVar

from django.db import models
from django.db.models import Value
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Replace
from django.db.models.lookups import Exact
from django.utils import timezone

from catalog.contracts import KEY_PREFIX
from catalog.db.unindexed import unindexed_key
from catalog.models import (
    Blob,
    Hardware,
    Implementation,
    Operation,
    Published,
    Upstream,
    Workload,
    known_as,
)
from evidence.ranking.policy import EXPLANATIONS, NOISY
from evidence.units import MEMORY_UNIT, MIB
from runner.result import BLAMELESS_STATUSES
from runner.spec import Pass

CPU_VENDOR = "cpu"

Row = TypeVar("Row", bound=models.Model)


class AppendOnlyError(Exception):
    def __init__(self) -> None:
        super().__init__("Evidence is append-only. Record a withdrawal with its reason instead.")


class AppendOnlyQuerySet(models.QuerySet[Row]):
    def update(self, **fields: Any) -> NoReturn:
        raise AppendOnlyError

    def delete(self) -> NoReturn:
        raise AppendOnlyError


class AppendOnly(models.Model):
    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise AppendOnlyError
        super().save(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise AppendOnlyError


class CohortQuerySet(models.QuerySet["Cohort"]):
    def ranked(self) -> "CohortQuerySet":
        return self.filter(size__gt=0)

    def on_gpus(self) -> "CohortQuerySet":
        return self.exclude(hardware__vendor=CPU_VENDOR)

    def on_card(self, hardware_id: int) -> "CohortQuerySet":
        """Filter by GPU without using its index, since one GPU may have most of the cohorts."""
        return self.filter(Exact(unindexed_key("hardware_id"), hardware_id))

    def of_contracts(self) -> "CohortQuerySet":
        ours = self.filter(profile=Cohort.Profile.OURS)
        return ours.filter(workload__operation__problem_key__startswith=KEY_PREFIX)

    def of_pass(self, pass_name: Pass) -> "CohortQuerySet":
        """Keep those of contracts' cohorts that are of this pass."""
        training = Workload.objects.filter(
            pk=models.OuterRef("workload"), manifest__spec__pass="training"
        )
        return self.filter(Exact(models.Exists(training), pass_name == "training"))

    def of_time(self) -> "CohortQuerySet":
        return self.exclude(unit=MEMORY_UNIT)

    def of_memory(self) -> "CohortQuerySet":
        return self.filter(unit=MEMORY_UNIT)

    def with_subject(self) -> "CohortQuerySet":
        joined = self.select_related("hardware", "workload__operation")
        return joined.defer("workload__manifest", "workload__operation__manifest")


class Cohort(models.Model):
    """Runs that may be compared: one workload, GPU model, protocol and metric."""

    class Profile(models.TextChoices):
        UPSTREAM = "source_native"
        OURS = "strict_exact"

    key = models.TextField(unique=True)
    profile = models.TextField(choices=Profile)
    workload = models.ForeignKey(Workload, models.PROTECT, related_name="cohorts")
    hardware = models.ForeignKey(Hardware, models.PROTECT, related_name="+")
    protocol_summary = models.TextField()
    metric = models.TextField()
    unit = models.TextField(blank=True)
    statistic = models.TextField(blank=True)
    # What our runner timed, and by which revision of the problem. Reported cohorts have neither,
    # and nor have those of the runner's first protocol, whose only mode was `device`.
    mode = models.TextField(blank=True, default="")
    problem_digest = models.TextField(blank=True, default="", db_index=True)
    # Rewritten with the standings.
    size = models.PositiveIntegerField(default=0)
    ranking_version = models.PositiveIntegerField(default=0)
    # The rules and the scanner that its doubts follow. Emptied when something they read changes.
    doubts_version = models.TextField(blank=True, default="")

    objects = CohortQuerySet.as_manager()


def peak_bytes() -> models.Expression:
    """Return a run's peak memory, as our runner measured it or as Liger reports it.

    Liger's is a run of its own, in a cohort of memory. It counts the inputs too, and ours does not.
    """
    same = ("implementation", "cohort__workload", "cohort__hardware")
    of_memory = Replace(
        models.OuterRef("cohort__protocol_summary"), Value(", time"), Value(", peak memory")
    )
    reported = Run.objects.current().filter(
        cohort__unit=MEMORY_UNIT,
        cohort__protocol_summary=of_memory,
        **{key: models.OuterRef(key) for key in same},
    )
    reported_mib = models.Subquery(reported.order_by("-observed_at").values("value")[:1])
    measured = Cast(KT("manifest__run__spec__peakBytes"), models.FloatField())
    return models.Case(
        models.When(result_file__isnull=False, then=measured),
        models.When(implementation__lineage__startswith="liger:", then=reported_mib * MIB),
    )


class RunQuerySet(AppendOnlyQuerySet["Run"]):
    def named(self, reference: str) -> "RunQuerySet":
        return self.filter(known_as(Run, reference, has_slug=False))

    def current(self) -> "RunQuerySet":
        return self.filter(withdrawal=None)

    def passed(self) -> "RunQuerySet":
        return self.current().filter(status="passed")

    def blamed(self) -> "RunQuerySet":
        """Keep the runs that failed by their kernel's own fault."""
        return self.exclude(status__in=["passed", *sorted(BLAMELESS_STATUSES)])

    def ranked(self) -> "RunQuerySet":
        return self.filter(standing__rank__isnull=False)

    def conclusive(self) -> "RunQuerySet":
        # SQLite cannot look inside a JSON list, so this looks in its text.
        return self.exclude(standing__exclusions__icontains=f'"{NOISY}"')

    def believed(self) -> "RunQuerySet":
        """Keep the runs that are ranked and in no doubt."""
        return self.ranked().filter(~models.Exists(Doubt.objects.filter(run=models.OuterRef("pk"))))

    def in_brief(self) -> "RunQuerySet":
        """Load enough for a point on a chart, at a fraction of the cost of `with_context`."""
        return self.select_related("cohort", "implementation__project", "standing").only(
            *("public_id", "value", "low", "high", "sample_count", "observed_at", "upstream_id"),
            *("cohort__key", "cohort__metric", "cohort__unit", "cohort__statistic"),
            "cohort__profile",
            *("implementation__name", "implementation__slug", "implementation__upstream_id"),
            *("implementation__project__name", "implementation__project__slug"),
            *("standing__level", "standing__rank"),
        )

    def with_context(self) -> "RunQuerySet":
        doubts = Doubt.objects.filter(run=models.OuterRef("pk"))
        with_doubts = self.annotate(has_doubts=models.Exists(doubts), peak_bytes=peak_bytes())
        return with_doubts.select_related(
            "cohort__hardware",
            "cohort__workload__operation",
            "implementation__project",
            "standing",
            "upstream",
        ).defer("implementation__manifest", "cohort__workload__operation__manifest")


class Run(AppendOnly, Published):
    digest = models.TextField(unique=True)
    implementation = models.ForeignKey(Implementation, models.PROTECT, related_name="runs")
    # A run belongs to its workload's operation, which may not be its implementation's.
    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="runs")
    upstream = models.ForeignKey(Upstream, models.PROTECT, related_name="runs")
    external_id = models.TextField(blank=True)
    status = models.TextField()
    reason = models.TextField(blank=True)
    # Reasons, each a code and a sentence, for which a passed run holds no rank.
    flags = models.JSONField(default=list)
    # In the cohort's unit, exactly as published.
    value = models.FloatField(null=True)
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    sample_count = models.BigIntegerField(null=True)
    # Set only by a worker of this installation: the job, and the physical device it used.
    job = models.ForeignKey(
        "jobs.Job", models.PROTECT, null=True, related_name="runs", related_query_name="run"
    )
    device_uuid = models.TextField(blank=True)
    observed_at = models.DateTimeField()
    published_at = models.DateTimeField(default=timezone.now)
    manifest = models.JSONField()

    objects = RunQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["status", "observed_at", "public_id"]),
            models.Index(fields=["cohort", "value", "observed_at"], name="fastest_runs"),
            models.Index(fields=["cohort", "upstream", "observed_at"], name="latest_runs"),
        ]

    @property
    def peak_memory_bytes(self) -> int | None:
        """Return it for a run that was loaded `with_context`."""
        found = getattr(self, "peak_bytes", None)
        return None if found is None else round(found)

    @property
    def is_inconclusive(self) -> bool:
        """Say whether it passed, with times too noisy to rank."""
        return NOISY in self.standing.exclusions

    @property
    def edge_failure(self) -> dict[str, str] | None:
        """Return the failure of a required edge case that overrules its pass, if there is one."""
        verdict = self.standing.edge_verdict
        return verdict["failure"] if verdict and self.status == "passed" else None

    @property
    def shown_status(self) -> str:
        return self.edge_failure["status"] if self.edge_failure else self.status

    @property
    def all_flags(self) -> list[Any]:
        """Return the runner's flags, and in the same shape what the ranking holds against it."""
        flagged = {flag["code"].upper() for flag in self.flags}
        derived = [
            {"code": code.lower(), "reason": EXPLANATIONS[code]}
            for code in self.standing.exclusions
            if code in EXPLANATIONS and code not in flagged
        ]
        return [*self.flags, *derived]

    @cached_property
    def found_doubts(self) -> "list[Doubt]":
        """Return the run's doubts, without a query if `with_context` found that it has none."""
        return list(self.doubts.all()) if getattr(self, "has_doubts", True) else []


class Measurement(AppendOnly):
    """One statistic that an upstream published with a run."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="measurements")
    metric = models.TextField()
    statistic = models.TextField()
    unit = models.TextField()
    value = models.FloatField()
    sample_count = models.BigIntegerField(null=True)

    objects = AppendOnlyQuerySet["Measurement"].as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["run", "metric", "statistic", "unit"], name="unique_measurement"
            )
        ]


class ResultFile(AppendOnly):
    """The runner's whole account of a run, with its raw samples."""

    run = models.OneToOneField(Run, models.PROTECT, related_name="result_file")
    document = models.JSONField()

    objects = AppendOnlyQuerySet["ResultFile"].as_manager()


class EdgeReportFile(AppendOnly):
    """The runner's account of one kernel's edge cases, on one device model and in one dtype."""

    # Of the kernel, the setting and the outcomes, so that the same again adds no row.
    digest = models.TextField(unique=True)
    implementation = models.ForeignKey(Implementation, models.PROTECT, related_name="edge_reports")
    hardware = models.ForeignKey(Hardware, models.PROTECT, related_name="+")
    dtype = models.TextField()
    problem_digest = models.TextField()
    # Set only by a worker of this installation.
    job = models.ForeignKey("jobs.Job", models.PROTECT, null=True, related_name="+")
    # An `EdgeReport`.
    document = models.JSONField()

    objects = AppendOnlyQuerySet["EdgeReportFile"].as_manager()


class CaseTime(models.Model):
    """One case's time in a result file, which can be read without the file's samples."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="case_times", db_index=False)
    # Its place in the suite, which is the same throughout a cohort.
    position = models.PositiveIntegerField()
    median_ns = models.FloatField()
    low_ns = models.FloatField()
    high_ns = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "position"], name="unique_case_time")]


class RunProfile(models.Model):
    """The launches of one call on one of a run's cases.

    The kernel's own process reports them, so they are no evidence, and nothing follows from them.
    """

    run = models.ForeignKey(Run, models.PROTECT, related_name="profiles", db_index=False)
    # Among its workload's cases, from 1.
    case_number = models.PositiveIntegerField()
    document = models.JSONField()
    # Nsight Compute's, which can hold the kernel's source.
    report = models.ForeignKey(Blob, models.PROTECT, null=True, related_name="+")
    profiled_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "case_number"], name="unique_run_profile")
        ]


class Withdrawal(AppendOnly):
    """A retraction or, where there is a replacement, a correction."""

    run = models.OneToOneField(Run, models.PROTECT, related_name="withdrawal")
    replacement = models.ForeignKey(Run, models.PROTECT, null=True, related_name="corrects")
    reason = models.TextField()
    at = models.DateTimeField(default=timezone.now)

    objects = AppendOnlyQuerySet["Withdrawal"].as_manager()

    def __str__(self) -> str:
        return f"A run of {self.run.implementation.name}"


class Doubt(models.Model):
    """A reason not to believe a reported run. It keeps its rank, and never leads its cohort.

    Doubts follow from the catalog by rule, and can always be computed again.
    """

    run = models.ForeignKey(Run, models.CASCADE, related_name="doubts", db_index=False)
    code = models.TextField()
    reason = models.TextField()

    class Meta:
        ordering = ["code"]
        constraints = [models.UniqueConstraint(fields=["run", "code"], name="unique_doubt")]


class SourceScan(models.Model):
    """What the scanner last made of one file's bytes."""

    digest = models.TextField(primary_key=True)
    scanner = models.TextField()
    is_submission = models.BooleanField(default=False)
    # Each pattern that it would reject the file for, with its family. Null if there is none.
    findings = models.JSONField(null=True)
    # Why there is no verdict, where that is so.
    fault = models.TextField(blank=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["digest"], condition=models.Q(findings__isnull=False), name="marked_scans"
            )
        ]


class Grid(models.Model):
    """One contract's results on one device, mode and pass. It can always be computed again."""

    operation = models.ForeignKey(Operation, models.CASCADE, related_name="+", db_index=False)
    hardware = models.ForeignKey(Hardware, models.CASCADE, related_name="+")
    mode = models.TextField()
    pass_name = models.TextField(default="forward")
    # For each case, in the order of the page: its workload's key, how many kernels have a rank,
    # and then its axes and its dtype.
    cases = models.JSONField(default=list)
    # A `GridSummary`.
    summary = models.JSONField(default=dict)
    # Each case's share in the summary, so that a new run has only its own case read again.
    shares = models.JSONField(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["operation", "hardware", "mode", "pass_name"], name="unique_grid"
            )
        ]


class Cell(models.Model):
    """The run that stands for one kernel on one case of a grid. It can always be computed again."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="cell")
    grid = models.ForeignKey(Grid, models.CASCADE, related_name="cells", db_index=False)
    workload = models.ForeignKey(Workload, models.CASCADE, related_name="+", db_index=False)

    class Meta:
        indexes = [models.Index(fields=["grid", "workload"])]


class Standing(models.Model):
    """What follows from a run and the rest of its cohort. It can always be computed again."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="standing")
    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="standings", db_index=False)
    level = models.TextField()
    rank = models.PositiveIntegerField(null=True)
    is_tied_with_previous = models.BooleanField()
    # The one that is offered as the cohort's best: the first in rank that nothing puts in doubt.
    is_leader = models.BooleanField(default=False)
    # Whether it was the cohort's fastest when it was observed. Runs in doubt do not count.
    broke_record = models.BooleanField()
    exclusions = models.JSONField()
    # An `EdgeVerdict`, for a contract's run.
    edge_verdict = models.JSONField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["cohort", "rank"]),
            models.Index(
                fields=["cohort", "run"],
                condition=models.Q(is_leader=True),
                name="leading_standings",
            ),
            models.Index(
                fields=["cohort", "run"],
                condition=models.Q(broke_record=True),
                name="record_standings",
            ),
        ]


class ReportedTable(models.Model):
    """One published file of kernel times, from one engine on one GPU. Its rows are not runs."""

    # Its place among its publisher's files, and the digest of the file there.
    path = models.TextField(unique=True)
    source_digest = models.TextField()
    upstream = models.ForeignKey(Upstream, models.PROTECT, related_name="+")
    hardware = models.ForeignKey(Hardware, models.PROTECT, related_name="+")
    name = models.TextField()
    engine = models.TextField()
    # A Parquet file, with a row for each kernel and shape. Its sizes and their times are lists.
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="+")
    size_column = models.TextField()
    row_count = models.IntegerField()
    # How many more rows the publisher's file has, which repeat a kernel and shape.
    repeat_count = models.IntegerField()
    # How many rows each number format has.
    formats = models.JSONField()
