"""Stores what `policy` decides, whenever a cohort changes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q

from catalog.contracts import KEY_PREFIX, contract_of
from catalog.db.batches import batches
from catalog.models import Operation, SourceFile, Takedown
from contests.contract import ADAPTER_LINEAGE
from evidence.models import Cohort, Doubt, Run, Standing
from evidence.ranking.edge_cases import verdicts_by_run
from evidence.ranking.failures import failures_by_run
from evidence.ranking.grids import update_grids
from evidence.ranking.policy import RANKING_VERSION, EdgeVerdict, Failure, RankEntry, rank_cohort
from evidence.ranking.releases import release_of

STANDINGS_PER_WRITE = 2000
# Many, since each transaction sums up anew the grids that it changes.
COHORTS_PER_TRANSACTION = 2000


def rerank(cohort_ids: Iterable[int]) -> None:
    for batch in batches(cohort_ids, COHORTS_PER_TRANSACTION):
        _rerank_batch(batch)


@transaction.atomic
def _rerank_batch(cohort_ids: list[int]) -> None:
    # Two writers to one cohort take turns, and the second sees the first one's run. The weaker
    # lock is the one that their own new runs' foreign keys do not block.
    locked = Cohort.objects.select_for_update(no_key=True).filter(pk__in=cohort_ids)
    profiles = dict(locked.order_by("pk").values_list("pk", "profile"))
    Standing.objects.filter(cohort_id__in=cohort_ids).delete()
    standings = []
    ids_by_size: dict[int, list[int]] = defaultdict(list)
    without_runs = set(profiles)
    for cohort_id, entries in entries_by_cohort(cohort_ids):
        without_runs.remove(cohort_id)
        places = rank_cohort(entries, is_upstream=profiles[cohort_id] == Cohort.Profile.UPSTREAM)
        for run_id, place in places.items():
            standings.append(Standing(run_id=run_id, cohort_id=cohort_id, **vars(place)))
            if len(standings) == STANDINGS_PER_WRITE:
                Standing.objects.bulk_create(standings)
                standings.clear()
        ids_by_size[sum(place.rank is not None for place in places.values())].append(cohort_id)
    Standing.objects.bulk_create(standings)
    ids_by_size[0] += without_runs
    for size, ids in ids_by_size.items():
        Cohort.objects.filter(pk__in=ids).update(size=size, ranking_version=RANKING_VERSION)
    update_grids(cohort_ids)


def entries_by_cohort(cohort_ids: list[int]) -> Iterator[tuple[int, list[RankEntry]]]:
    """Yield one cohort at a time, since together they may hold millions of runs."""
    failures, verdicts = failures_by_run(cohort_ids), verdicts_by_run(cohort_ids)
    retired = _retired_runs(cohort_ids)
    blocked = SourceFile.objects.filter(digest__in=Takedown.in_force().values("digest"))
    rows = Run.objects.filter(cohort_id__in=cohort_ids).values(
        *("pk", "cohort_id", "implementation_id", "status", "value", "low", "high", "flags"),
        *("observed_at", "job_id", "device_uuid", "result_file__pk"),
        *("withdrawal__pk", "withdrawal__replacement_id"),
        packages=F("result_file__document__software__packages"),
        is_doubted=Exists(Doubt.objects.filter(run=OuterRef("pk"))),
        is_taken_down=Q(implementation__in=blocked.values("implementation")),
    )
    for cohort_id, runs in groupby(rows.order_by("cohort_id").iterator(), itemgetter("cohort_id")):
        entries = [
            _entry(row, failures.get(pk, ()), verdicts.get(pk), is_retired=pk in retired)
            for row in runs
            for pk in [row["pk"]]
        ]
        yield cohort_id, entries


def _retired_runs(cohort_ids: list[int]) -> set[int]:
    """Return the runs of an adapter, or against a reference, that their contract has replaced."""
    cohorts = Cohort.objects.filter(pk__in=cohort_ids)
    operations = Operation.objects.filter(
        pk__in=cohorts.values("workload__operation"), problem_key__startswith=KEY_PREFIX
    )
    found: set[int] = set()
    for contract in filter(None, map(contract_of, operations)):
        is_adapter = Q(implementation__lineage__startswith=ADAPTER_LINEAGE)
        is_current = Q()
        for one in contract.each_pass():
            is_listed = Q(implementation__digest__in=[adapter.digest for adapter in one.adapters])
            is_current |= Q(cohort__problem_digest=one.problem_digest) & (is_listed | ~is_adapter)
        own = cohorts.filter(workload__operation=contract.operation)
        found.update(Run.objects.filter(~is_current, cohort__in=own).values_list("pk", flat=True))
    return found


def _entry(
    row: Any, failures: Sequence[Failure], edge_verdict: EdgeVerdict | None, *, is_retired: bool
) -> RankEntry:
    is_superseded = row["withdrawal__replacement_id"] is not None
    return RankEntry(
        run_id=row["pk"],
        implementation_id=row["implementation_id"],
        status=row["status"],
        value=row["value"],
        low=row["low"],
        high=row["high"],
        observed_at=row["observed_at"],
        flag_codes=[flag["code"] for flag in row["flags"]],
        is_retracted=row["withdrawal__pk"] is not None and not is_superseded,
        is_superseded=is_superseded,
        is_retired=is_retired,
        is_taken_down=row["is_taken_down"],
        has_raw_samples=row["result_file__pk"] is not None,
        is_doubted=row["is_doubted"],
        measured_on=row["device_uuid"] if row["job_id"] else None,
        failures=failures,
        release=release_of(row["packages"]),
        edge_verdict=edge_verdict,
    )
