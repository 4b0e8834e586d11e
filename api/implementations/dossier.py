"""Builds the dossier of one revision of a kernel."""

from collections.abc import Collection, Mapping

from django.db.models import QuerySet

from api.common import parts
from api.common import schema as common
from api.contracts.links import across_versions, adapter_results
from api.edge_cases.outcomes import kernel_edge_cases
from api.edge_cases.schema import KernelEdgeCases
from api.http.errors import not_found
from api.http.readers import Reader, source_for
from api.implementations import schema
from api.implementations.source_code import source_code
from api.implementations.usage import usage_of
from api.runs.dossier import replications
from api.skills.listing import skills_of_library
from catalog.db.prepared import prepared
from catalog.history import (
    later_revisions,
    successors_and_namesakes,
    with_same_bytes,
)
from catalog.identity import is_slug
from catalog.models import Implementation, ImplementationQuerySet
from catalog.source import Source
from contests.contract import ADAPTER_LINEAGE
from evidence.measuring import measure_jobs
from evidence.models import Run, RunQuerySet
from evidence.ranking.best_run import best_of, fastest_ranked_runs, is_on_cpu, timed_runs
from evidence.ranking.policy import LEVELS
from evidence.ranking.rows import for_rows
from jobs.queues import describe
from runner.edge_cases.report import FAILURES

MAX_FAILED_RUNS = 20
MAX_TWINS = 20
MAX_BEST_RESULTS = 200
# What a library's own files say of a kernel.
DETAILS = (
    *("qualifiedName", "backends", "declaresAllArchitectures", "buildTargets", "cudaVersions"),
    *("trace", "hubRepoId", "hubVersion", "exports"),
    *("runtimeModules", "unresolvedIncludes", "unfollowed"),
)


def find_implementation(reference: str) -> Implementation:
    found = (is_slug(reference) and _by_slug(reference)) or _described().named(reference)[:1]
    if not found:
        raise not_found("implementation", reference)
    return found[0]


def _described() -> ImplementationQuerySet:
    joined = Implementation.objects.select_related("operation", "project", "terms", "upstream")
    return joined.defer("operation__manifest", "project__manifest")


@prepared
def _by_slug(slug: str) -> ImplementationQuerySet:
    return _described().filter(slug=slug)


@prepared
def _failed_run_ids(kernel_id: int) -> QuerySet[Run, int]:
    """Return the keys of a kernel's failed runs. A wide query is slow even if there are none."""
    runs = Run.objects.filter(implementation=kernel_id).current().exclude(status="passed")
    return runs.order_by("-observed_at").values_list("pk", flat=True)[:MAX_FAILED_RUNS]


@prepared
def _newest_first(run_ids: Collection[int]) -> RunQuerySet:
    return for_rows(Run.objects.filter(pk__in=run_ids)).order_by("-observed_at")


def implementation_dossier(
    implementation: Implementation,
    *,
    with_source: bool,
    reader: Reader | None = None,
    max_cases: int | None = None,
    setting: Mapping[str, str] = {},
) -> schema.ImplementationDossier:
    source, previous = source_for(reader, implementation), implementation.previous()
    is_served = source.why_not_served is None
    timed = timed_runs(implementation.pk)
    best, versions = best_of(timed), across_versions(timed)
    shown = best[:MAX_BEST_RESULTS]
    failed = _newest_first(_failed_run_ids(implementation.pk))
    # An edge case overrules every pass of the kernel, so one stands for all.
    overruled = [run for run in best if run.edge_failure][:1]
    failures = [parts.failure_row(run, source) for run in (*overruled, *failed)]
    # A run on the CPU says nothing of a number from a GPU.
    telling = [run for run in best if not is_on_cpu(run)] or best
    levels = [parts.level(run) for run in telling if not run.all_flags]
    level = max(levels, key=LEVELS.index, default=None)
    published = next((run for run in best if run.upstream_id == implementation.upstream_id), None)
    spec, facts = implementation.manifest["spec"], _deciding_first(implementation)
    revision = spec.get("projectRevision", {})
    is_withheld = source.is_withheld and not source.is_readers_own
    adapters = adapter_results(implementation, versions, max_cases, setting)
    callers = [_by_slug(one["slug"])[0] for one in adapters if one["slug"] != implementation.slug]
    pass_name = setting.get("pass_name", "forward")
    edge_cases = [
        row for one in (implementation, *callers) for row in kernel_edge_cases(one, pass_name)
    ]
    return {
        "illustrative": False,
        "implementation": _identity(implementation, is_withheld=is_withheld),
        "operation": parts.named(implementation.operation),
        "project": {
            **parts.named(implementation.project),
            "repositoryUrl": implementation.project.repository_url or None,
        },
        "usage": usage_of(source),
        "interface": {
            "language": implementation.language,
            "framework": implementation.framework or None,
            "symbol": implementation.entry_symbol or None,
            "sourcePath": implementation.entry_path or None,
            "entryOptions": _entry_options(implementation),
        },
        "support": {
            "hardware": implementation.declared_hardware,
            "architectures": implementation.declared_architectures,
            "dtypes": implementation.dtypes,
            "layouts": [],
            "axes": [],
            "measuredHardware": sorted({run.cohort.hardware.model for run in best}),
        },
        "source": {
            "available": is_served,
            "unavailableReason": source.why_not_served,
            "url": revision.get("repository"),
            "takenDown": parts.withdrawal(source.takedown),
            "upstreamUrl": implementation.source_url or None,
            "commit": revision.get("commit"),
            "treeDigest": revision.get("treeDigest"),
        },
        "license": {
            **parts.license_facts(implementation),
            "evidencePath": next((fact["path"] for fact in facts), None),
            "evidence": facts,
        },
        "trust": {
            "evidence": level,
            "summary": f"The best evidence for this revision is {level}."
            if level
            else "This revision has no passed run that counts.",
        },
        "standing": {
            "records": sum(run.standing.rank == 1 and not run.found_doubts for run in telling)
        },
        "bestResults": [parts.result_row(run, is_served=is_served) for run in shown],
        "bestResultCount": len(best),
        "disagreements": [row for run in shown for row in replications(run) if not row["agrees"]],
        "adapters": adapters,
        "edgeCases": edge_cases,
        "acrossVersions": versions,
        "failedRuns": failures,
        "limitations": _limitations(failures, edge_cases),
        "measuring": _measuring(source),
        "previous": _previous(previous, shown) if previous else None,
        "history": _history(source),
        "skills": skills_of_library(implementation),
        "details": {key: spec[key] for key in DETAILS if key in spec and not is_withheld},
        "checklist": [] if is_withheld else spec.get("checklist", []),
        "attributions": parts.attributions([implementation.upstream, *(r.upstream for r in best)]),
        "provenance": {
            "source": parts.source_reference(implementation.upstream, published)
            if implementation.upstream
            else None,
            "authors": implementation.authors,
            "importedAt": parts.timestamp(implementation.imported_at),
        },
        "sourceCode": source_code(source, previous, with_source=with_source),
    }


def _limitations(failures: list[common.FailedRun], edge_cases: list[KernelEdgeCases]) -> list[str]:
    ended = {
        f"A run on {row['hardware']['model']} ended in {row['status'].replace('_', ' ')}."
        for row in failures
        if row["blamesKernel"]
    }
    failed: dict[str, set[str]] = {"forward": set(), "training": set()}
    for row in edge_cases:
        required = (one for one in row["outcomes"] if one["required"])
        failed[row["pass"]] |= {one["name"] for one in required if one["outcome"] in FAILURES}
    only_training = (f"{name} in training" for name in failed["training"] - failed["forward"])
    names = ", ".join([*sorted(failed["forward"]), *sorted(only_training)])
    return [*sorted(ended), *[f"Of the required edge cases, it fails {names}."] * bool(names)]


def _deciding_first(implementation: Implementation) -> list[common.LicenseStatement]:
    """Put first what left the licence unknown, and then one fact for each licence found."""
    facts: list[common.LicenseStatement] = implementation.license_evidence
    unknown = [fact for fact in facts if not fact["spdx"]]
    known = [fact for fact in facts if fact["spdx"]]
    firsts = {fact["spdx"]: fact for fact in reversed(known)}
    known.sort(key=lambda fact: fact is not firsts[fact["spdx"]])
    return [*known, *unknown] if implementation.license_concluded else [*unknown, *known]


def _identity(
    implementation: Implementation, *, is_withheld: bool
) -> schema.ImplementationIdentity:
    own_id, own_slug = implementation.public_id, implementation.upstream_slug
    related = successors_and_namesakes(implementation.pk, own_id, own_slug)
    successor = next((str(row[0]) for row in related if row[3] == own_id), None)
    namesakes = [slug for _, slug, upstream_slug, _ in related if upstream_slug == own_slug]
    return {
        "id": str(implementation.public_id),
        **parts.named(implementation),
        "description": None if is_withheld else implementation.description or None,
        "digest": implementation.digest,
        "revision": implementation.revision or None,
        "lineage": implementation.lineage or None,
        "modelWritten": implementation.is_model_written,
        "supersededById": successor,
        # An adapter's are only its own revisions.
        "namesakes": []
        if implementation.lineage.startswith(ADAPTER_LINEAGE)
        else namesakes[:MAX_TWINS],
    }


def _history(source: Source) -> schema.Revisions:
    later, twins = (
        [common.Named(name=name, slug=slug) for name, slug in rows]
        for rows in (later_revisions(source.implementation), with_same_bytes(source))
    )
    return {
        "next": later[0] if later else None,
        "latest": later[-1] if later else None,
        "sameBytes": twins[:MAX_TWINS],
        "sameBytesCount": len(twins),
    }


def _measuring(source: Source) -> schema.Measuring:
    reason = measure_jobs.why_not_measurable(source)
    return {
        "possible": reason is None,
        "reason": reason,
        "jobs": [
            {"id": str(job.id), "state": job.state, "detail": describe(job)}
            for job in measure_jobs.pending_jobs(source.implementation)
        ],
    }


def _previous(previous: Implementation, best: list[Run]) -> schema.PreviousRevision:
    """Describe the previous revision, and the change in time in each cohort that ranks both."""
    earlier = fastest_ranked_runs(previous.pk)
    return {
        **parts.named(previous),
        "timeChanges": [
            {
                **parts.cohort_facts(run.cohort),
                "before": parts.measured(before),
                "after": parts.measured(run),
                "changePct": round(100 * (run.value / before.value - 1), 2),
                "tied": run.standing.rank == before.standing.rank,
            }
            for run in best
            if (before := earlier.get(run.cohort_id))
            if before.value and run.value and run.standing.rank
        ],
    }


def _entry_options(implementation: Implementation) -> schema.EntryOptions:
    options = implementation.entry_options
    return {
        "binding": options.get("binding", "python"),
        "destinationPassing": options.get("destination_passing"),
        "compileOptions": options.get("compile_options", {}),
    }


def has_pending_jobs(dossier: schema.ImplementationDossier) -> bool:
    """Say whether the dossier shows a job, whose changing state keeps it out of the cache."""
    return bool(dossier["measuring"]["jobs"])
