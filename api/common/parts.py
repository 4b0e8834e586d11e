"""Builds the pieces of JSON that several dossiers share."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from typing import TypeVar, get_args

from django.db.models import Max, Model, QuerySet
from django.utils import timezone

from api.common import schema
from catalog.db.prepared import prepared
from catalog.models import Implementation, Operation, Project, Skill, Takedown, Upstream
from catalog.source import Source, served_implementation_ids
from evidence.measuring.recording import OUR_SLUG
from evidence.models import Cohort, Run, Withdrawal
from evidence.withholding import WITHHELD, edge_failure_reason
from runner.result import blames_kernel
from runner.spec import Json

Row = TypeVar("Row", bound=Model)

STALE_AFTER = timedelta(days=180)
# These turn a column's text into the schema's type, and refuse text that the schema lacks.
LEVELS: dict[str, schema.Level] = {name: name for name in get_args(schema.Level)}
PROFILES: dict[str, schema.Profile] = {name: name for name in get_args(schema.Profile)}


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def named(row: Implementation | Operation | Project | Skill) -> schema.Named:
    return {"name": row.name, "slug": row.slug}


def pairs(facts: Json) -> list[schema.Fact]:
    return [{"key": key, "value": str(value)} for key, value in facts.items() if value is not None]


def in_order(rows: QuerySet[Row], page: list[Row]) -> list[Row]:
    """Load a page of bare keys in full, keeping its order. Bare keys sort much faster."""
    found = {row.pk: row for row in rows.filter(pk__in=[row.pk for row in page])}
    return [found[row.pk] for row in page]


def is_stale(run: Run) -> bool:
    return timezone.now() - run.observed_at > STALE_AFTER


def license_facts(row: Implementation | Skill) -> schema.License:
    return {
        "declared": row.license_declared or None,
        "concluded": row.license_concluded or None,
    }


def install(implementation: Implementation) -> schema.Install | None:
    if not implementation.install_command:
        return None
    return {"kind": implementation.install_kind, "command": implementation.install_command}


def source_reference(upstream: Upstream, run: Run | None) -> schema.SourceReference:
    return {
        "name": upstream.name,
        "kind": upstream.kind,
        "url": upstream.url or None,
        "license": upstream.license or None,
        "attribution": upstream.attribution,
        "externalId": None,
        "observedAt": timestamp(run.observed_at) if run else None,
    }


def attributions(upstreams: Iterable[Upstream | None]) -> list[schema.Attribution]:
    """Return the credits that an answer must carry."""
    return [
        {
            "source": upstream.slug,
            "text": upstream.attribution,
            "url": upstream.url or None,
            "license": upstream.license or None,
        }
        for upstream in dict.fromkeys(upstreams)
        if upstream and upstream.slug != OUR_SLUG
    ]


def attributions_of(upstream_ids: Iterable[int | None]) -> list[schema.Attribution]:
    return attributions(_upstreams({pk for pk in upstream_ids if pk}))


@prepared
def _upstreams(ids: Collection[int]) -> QuerySet[Upstream]:
    return Upstream.objects.filter(pk__in=ids).order_by("pk")


def list_ending(upstream_ids: Iterable[int | None], next_cursor: str | None) -> schema.Page:
    return {
        "attributions": attributions_of(upstream_ids),
        "nextCursor": next_cursor,
        "generatedAt": timestamp(timezone.now()),
    }


def last_observed(runs: QuerySet[Run]) -> QuerySet[Run, tuple[int, datetime]]:
    """Return the time of each upstream's latest run."""
    return runs.values_list("upstream").annotate(Max("observed_at"))


def publishers(kernels: QuerySet[Implementation]) -> QuerySet[Implementation, int | None]:
    return kernels.values_list("upstream", flat=True).distinct()


def sources_of(
    observed: Iterable[tuple[int, datetime]], publisher_ids: Iterable[int | None]
) -> tuple[list[schema.Publisher], str | None, list[Upstream]]:
    """Return the publishers as JSON, the time of their latest run, and their rows to credit."""
    latest = dict(observed)
    upstreams = _upstreams({pk for pk in (*latest, *publisher_ids) if pk})
    moments = {pk: timestamp(moment) for pk, moment in latest.items()}
    rows: list[schema.Publisher] = [
        {**source_reference(one, None), "slug": one.slug, "observedAt": moments.get(one.pk)}
        for one in upstreams
    ]
    return rows, max(moments.values(), default=None), upstreams


def objections(run: Run) -> list[schema.Reason]:
    """Return why a passed run is never offered as the best: its flags and its doubts."""
    return [
        *run.all_flags,
        *(schema.Reason(code=doubt.code, reason=doubt.reason) for doubt in run.found_doubts),
    ]


def level(run: Run) -> schema.Level:
    return LEVELS[run.standing.level]


def profile(cohort: Cohort) -> schema.Profile:
    return PROFILES[cohort.profile]


def primary(run: Run) -> schema.Primary | None:
    return None if run.value is None else measured(run)


def measured(run: Run) -> schema.Primary:
    """Return the number of a run that is known to have one, such as a ranked run."""
    assert run.value is not None
    low, high = run.low, run.high
    return {
        "metric": run.cohort.metric,
        "unit": run.cohort.unit,
        "statistic": run.cohort.statistic,
        # Whole numbers stay whole, as they were published.
        "value": int(run.value) if run.value.is_integer() else run.value,
        "sampleCount": run.sample_count,
        "uncertainty": None if low is None or high is None else {"low": low, "high": high},
    }


def cohort_facts(cohort: Cohort) -> schema.InCohort:
    return {
        "cohortKey": cohort.key,
        "cohortSize": cohort.size,
        "workloadSummary": cohort.workload.label,
        "hardware": {
            "model": cohort.hardware.model,
            "architecture": cohort.hardware.architecture or None,
        },
        "protocolSummary": cohort.protocol_summary,
    }


def native_metrics(run: Run) -> Json | None:
    # `for_rows` reads these in place of the whole manifest.
    if "native_metrics" in vars(run):
        return vars(run)["native_metrics"] or None
    return run.manifest["run"]["spec"].get("sourceNative", {}).get("metrics") or None


def reference_speedup(run: Run) -> float | None:
    """Return how many times as fast as the problem's reference its publisher found it."""
    speedup = (native_metrics(run) or {}).get("speedup_factor")
    return speedup if isinstance(speedup, int | float) and speedup > 0 else None


def caveats(run: Run) -> list[str]:
    implementation = run.implementation
    applicable = {
        "The publisher's baseline": implementation.is_baseline,
        "Reported by its publisher; this run was not checked here": run.standing.level
        == "reported",
        "Its publisher files this kernel under another operation than this workload's": (
            implementation.operation_id != run.cohort.workload.operation_id
        ),
        "Licence unknown": not implementation.license_concluded,
    }
    return [flag["reason"] for flag in objections(run)] + [
        text for text, on in applicable.items() if on
    ]


def run_facts(run: Run, *, is_served: bool) -> schema.RunFacts:
    implementation, doubts = run.implementation, objections(run)
    return {
        "runId": str(run.public_id),
        "implementation": named(implementation),
        "install": install(implementation),
        "project": named(implementation.project),
        "operation": named(run.cohort.workload.operation),
        "primary": primary(run),
        "evidence": level(run),
        "rank": run.standing.rank,
        "tiedWithPrevious": run.standing.is_tied_with_previous,
        "sourceAvailable": is_served,
        "license": license_facts(implementation),
        "disputed": bool(doubts),
        "doubts": doubts,
    }


def result_row(run: Run, *, is_served: bool) -> schema.RankedRun:
    implementation = run.implementation
    return {
        **run_facts(run, is_served=is_served),
        "revision": implementation.revision or None,
        **cohort_facts(run.cohort),
        "framework": implementation.framework or None,
        "language": implementation.language,
        "solScore": (native_metrics(run) or {}).get("sol_score"),
        "referenceSpeedup": reference_speedup(run),
        "peakBytes": run.peak_memory_bytes,
        "baseline": implementation.is_baseline,
        "match": "exact",
        "mismatches": [],
        "installable": bool(implementation.install_command),
        "lastTestedAt": timestamp(run.observed_at),
        "indexedAt": timestamp(run.published_at),
        "stale": is_stale(run),
        "modelWritten": implementation.is_model_written,
        "source": run.upstream.slug,
        "caveats": caveats(run),
        "attestations": 0,
    }


def result_rows(runs: Iterable[Run]) -> list[schema.RankedRun]:
    """Return a row for each run. The runs must have been loaded `with_context`."""
    found = list(runs)
    served = served_implementation_ids(run.implementation_id for run in found)
    return [result_row(run, is_served=run.implementation_id in served) for run in found]


def failure_reason(run: Run, source: Source) -> str | None:
    return (run.reason if source.may_be_quoted else WITHHELD) if run.reason else None


def shown_reason(run: Run, source: Source) -> str | None:
    """Return the reason for its `shown_status`."""
    if run.edge_failure:
        return edge_failure_reason(run.edge_failure, may_quote=source.may_be_quoted)
    return failure_reason(run, source)


def failure_row(run: Run, source: Source) -> schema.FailedRun:
    return {
        "runId": str(run.public_id),
        "implementation": named(run.implementation),
        **cohort_facts(run.cohort),
        "status": run.shown_status,
        "reason": shown_reason(run, source),
        "blamesKernel": blames_kernel(run.shown_status),
        "observedAt": timestamp(run.observed_at),
    }


def withdrawal(row: Takedown | Withdrawal | None) -> schema.RunWithdrawal | None:
    return {"at": timestamp(row.at), "reason": row.reason} if row else None
