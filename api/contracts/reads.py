"""Holds the queries behind a contract's dossier."""

from collections.abc import Collection

from django.db.models import Q, QuerySet

from api.common.schema import Named
from catalog.db.prepared import prepared
from catalog.models import Hardware, Implementation, Operation, SourceFile
from catalog.source import is_served
from contests.contract import Adapter
from evidence.models import EdgeReportFile, Run
from evidence.ranking.rows import for_rows
from evidence.units import NANOSECONDS_PER

MAX_REPORTED_RUNS = 40


def called_kernels(adapters: Collection[Adapter]) -> dict[str | None, Named]:
    """Return, by lineage, the latest revision of each imported kernel that an adapter calls."""
    return kernels_of({adapter.called_lineage for adapter in adapters if adapter.called_lineage})


def kernels_of(lineages: Collection[str]) -> dict[str | None, Named]:
    # A revision without a place in its lineage has no source, and stands in only for want of one.
    revisions = sorted(_revisions(lineages), key=lambda row: row[3] or 0)
    return {lineage: Named(name=name, slug=slug) for lineage, name, slug, _ in revisions}


@prepared
def _revisions(
    lineages: Collection[str],
) -> QuerySet[Implementation, tuple[str, str, str, int | None]]:
    found = Implementation.objects.filter(lineage__in=lineages)
    return found.values_list("lineage", "name", "slug", "sequence")


@prepared
def kernels(digests: Collection[str], ids: Collection[int]) -> QuerySet[Implementation]:
    found = Implementation.objects.filter(Q(digest__in=digests) | Q(pk__in=ids))
    return found.only("digest", "slug", "name", "lineage", "entry_path").order_by("pk")


@prepared
def served_files(kernel_ids: Collection[int]) -> QuerySet[SourceFile, tuple[int, str, str]]:
    served = Implementation.objects.filter(is_served(), pk__in=kernel_ids).values("pk")
    files = SourceFile.objects.filter(implementation__in=served)
    return files.values_list("implementation", "path", "digest")


@prepared
def tried_devices(operation_id: int, problem_digest: str) -> QuerySet[Hardware]:
    """Return the devices on which any kernel has been through a contract's edge cases."""
    reports = EdgeReportFile.objects.filter(
        implementation__operation=operation_id, problem_digest=problem_digest
    )
    return Hardware.objects.filter(pk__in=reports.values("hardware"))


@prepared
def runs(ids: Collection[int]) -> QuerySet[Run]:
    return Run.objects.filter(pk__in=ids).select_related("standing")


@prepared
def operations_of(families: Collection[str]) -> QuerySet[Operation, tuple[str, str, str]]:
    found = Operation.objects.filter(family__in=families).order_by("slug")
    return found.values_list("family", "slug", "name")


@prepared
def reported_training(operation_slugs: Collection[str]) -> QuerySet[Run]:
    """Return the newest times that are published for forward and backward together."""
    runs = Run.objects.ranked().filter(
        cohort__workload__operation__slug__in=operation_slugs,
        cohort__workload__manifest__spec__pass="full",
        cohort__unit__in=NANOSECONDS_PER,
    )
    return for_rows(runs).order_by("-observed_at__date", "cohort", "value")[:MAX_REPORTED_RUNS]
