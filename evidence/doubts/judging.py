"""Stores what `rules` decides, for the workloads whose cohorts are marked as outdated."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import In

from catalog.contracts import contracts_meaning
from catalog.db.batches import batches
from catalog.db.unindexed import unindexed_text
from catalog.models import Implementation, SourceFile, Workload
from evidence.doubts.across_gpus import GpuResult
from evidence.doubts.floor import DENSE_FAMILIES, Traffic, timed_traffic
from evidence.doubts.rules import RULES_VERSION, Reported, find_doubts
from evidence.doubts.scanner import ScanVerdict
from evidence.doubts.scans import SCANNER_VERSION
from evidence.doubts.scope import reported_cohorts, reported_runs
from evidence.models import Cohort, Doubt, Run, SourceScan
from evidence.ranking.edge_cases import failed_twins
from evidence.ranking.failures import NOT_UPLOADED
from evidence.ranking.standings import rerank
from evidence.units import to_ns
from runner.result import WRONG_ANSWERS

DOUBTS_VERSION = f"rules {RULES_VERSION}, {SCANNER_VERSION}"


def outdated_cohorts() -> QuerySet[Cohort]:
    return reported_cohorts().exclude(doubts_version=DOUBTS_VERSION)


def judge_outdated(unranked_cohort_ids: Iterable[int] = ()) -> None:
    """Recompute outdated doubts. Rerank the cohorts where they change, and the given ones."""
    unranked = set(unranked_cohort_ids)
    workload_ids = set(outdated_cohorts().values_list("workload_id", flat=True))
    for batch in batches(workload_ids):
        with transaction.atomic():
            changed = _judge(batch)
            rerank(changed - unranked)
    rerank(unranked)


def _judge(workload_ids: list[int]) -> set[int]:
    """Store these workloads' doubts, and return the cohorts in which one came or went."""
    cohorts = reported_cohorts().filter(workload_id__in=workload_ids)
    # Two writers take turns, and the second sees the first one's runs and scans.
    list(cohorts.select_for_update(no_key=True).order_by("pk").values_list("pk"))
    cohorts.update(doubts_version=DOUBTS_VERSION)
    return _store(doubts_of(workload_ids), Doubt.objects.filter(run__cohort__in=cohorts))


def doubts_of(workload_ids: list[int]) -> dict[tuple[int, str], str]:
    """Compute each doubt's reason, by its run's id and its code."""
    runs = reported_runs().filter(cohort__workload_id__in=workload_ids)
    traffic, verdicts = _traffic_by_workload(workload_ids), _verdicts_by_implementation(runs)
    found: dict[tuple[int, str], str] = {}
    for workload_id, reported in _by_workload(runs):
        found |= find_doubts(reported, traffic.get(workload_id, []), verdicts)
    return found


def _store(found: dict[tuple[int, str], str], stored: QuerySet[Doubt]) -> set[int]:
    rows = stored.values_list("pk", "run_id", "code", "reason")
    pks = {(run_id, code, reason): pk for pk, run_id, code, reason in rows}
    current = {(run_id, code, reason) for (run_id, code), reason in found.items()}
    for batch in batches(pks[doubt] for doubt in pks.keys() - current):
        Doubt.objects.filter(pk__in=batch).delete()
    Doubt.objects.bulk_create(
        Doubt(run_id=run_id, code=code, reason=reason)
        for run_id, code, reason in sorted(current - pks.keys())
    )
    run_ids = {doubt[0] for doubt in pks} ^ {doubt[0] for doubt in current}
    return {
        cohort_id
        for batch in batches(run_ids)
        for cohort_id in Run.objects.filter(pk__in=batch).values_list("cohort_id", flat=True)
    }


def _by_workload(runs: QuerySet[Run]) -> Iterator[tuple[int, Iterator[Reported]]]:
    """Yield one workload at a time, since a leaderboard's may have a hundred thousand runs."""
    rows = runs.order_by("cohort__workload_id").values(
        *("pk", "value", "implementation_id", "upstream_id"),
        workload_id=F("cohort__workload_id"),
        entrant_id=F("implementation__project_id"),
        gpu=F("cohort__hardware__model"),
        metric=F("cohort__metric"),
        unit=F("cohort__unit"),
        is_known_wrong=Exists(_wrong_answers_of_same_kernel()),
    )
    reported = partial(_reported, failed_adapters=_failed_adapters(runs))
    for workload_id, group in groupby(rows.iterator(), itemgetter("workload_id")):
        yield workload_id, map(reported, group)


def _failed_adapters(runs: QuerySet[Run]) -> dict[int, str]:
    """Return, by kernel, an adapter which shows that its install line brings a faulty kernel."""
    kernels = Implementation.objects.filter(pk__in=runs.values("implementation_id"))
    named = kernels.exclude(install_command="").values_list("operation__family", "operation__slug")
    contracts = {one.name: one for names in set(named) for one in contracts_meaning(*names)}
    return {
        pk: slug for name in sorted(contracts) for pk, slug in failed_twins(contracts[name]).items()
    }


def _wrong_answers_of_same_kernel() -> QuerySet[Run]:
    """Return the outer run's kernel's wrong answers on its operation, leaving out uploaded ones."""
    return Run.objects.current().filter(
        Q(result_file=None) | NOT_UPLOADED,
        In(unindexed_text("status"), WRONG_ANSWERS),
        implementation=OuterRef("implementation"),
        cohort__workload__operation=OuterRef("cohort__workload__operation"),
    )


def _reported(row: Mapping[str, Any], failed_adapters: Mapping[int, str]) -> Reported:
    result = GpuResult(row["pk"], row["gpu"], row["entrant_id"], to_ns(row["value"], row["unit"]))
    kernel_id = row["implementation_id"]
    faults = row["is_known_wrong"], failed_adapters.get(kernel_id)
    return Reported(result, kernel_id, row["upstream_id"], row["metric"], *faults)


def _traffic_by_workload(workload_ids: list[int]) -> dict[int, list[Traffic]]:
    dense = Workload.objects.filter(pk__in=workload_ids, operation__family__in=DENSE_FAMILIES)
    rows = dense.values_list("pk", "operation__family", "operation__manifest", "manifest")
    return {
        pk: timed_traffic(family, operation, workload) for pk, family, operation, workload in rows
    }


def _verdicts_by_implementation(runs: QuerySet[Run]) -> dict[int, list[ScanVerdict]]:
    """Return the verdicts with findings. An older scanner's stands until the next scan."""
    marked = SourceScan.objects.filter(findings__isnull=False)
    files = SourceFile.objects.filter(
        digest__in=marked.values("digest"), implementation__in=runs.values("implementation_id")
    )
    scan = marked.filter(digest=OuterRef("digest"))
    rows = files.values_list(
        "implementation_id",
        Subquery(scan.values("is_submission")),
        Subquery(scan.values("findings")),
    )
    verdicts: dict[int, list[ScanVerdict]] = defaultdict(list)
    for implementation_id, is_submission, findings in rows:
        verdicts[implementation_id].append(ScanVerdict(is_submission, findings))
    return verdicts
