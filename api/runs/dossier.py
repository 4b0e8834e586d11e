"""Builds the dossier of one run: its verdict, its numbers, and where they came from."""

from typing import Any

from django.db.models import F
from django.urls import reverse

from api.common import parts
from api.common import schema as common
from api.common.charts import limit_chart
from api.http.errors import found_or_404
from api.http.readers import Reader, source_for
from api.runs import schema
from catalog.models import Artifact, Workload
from catalog.source import Source
from evidence.measuring.measure_jobs import repeat_command
from evidence.models import ResultFile, Run, Withdrawal
from evidence.ranking.confirmation import confirmations, second_opinions
from evidence.withholding import without_output, without_quotes
from runner.diagnosis.report import diagnose
from runner.result import Diagnosis, Result, Witness, blames_kernel, pass_of
from runner.spec import Json


def find_run(reference: str) -> Run:
    found = Run.objects.named(reference).with_context().first()
    return found_or_404(found, "run", reference)


def run_dossier(run: Run, reader: Reader | None = None) -> schema.RunDossier:
    cohort, implementation = run.cohort, run.implementation
    result_file = ResultFile.objects.filter(run=run).first()
    result: Result | None = result_file.document if result_file else None
    head = Run.objects.filter(standing__cohort=cohort, standing__is_leader=True).first()
    source = source_for(reader, implementation)
    diagnosis = _diagnosis(result, source) if result else None
    if result and "diagnosis" in result:
        result = {**result, "diagnosis": diagnosis}
    if result and not source.may_be_quoted:
        result = without_output(result)
    return {
        "illustrative": False,
        "run": {
            "id": str(run.public_id),
            "digest": run.digest,
            "status": run.status,
            "reason": parts.failure_reason(run, source),
            "blamesKernel": blames_kernel(run.status),
            "inconclusive": run.is_inconclusive,
            "observedAt": parts.timestamp(run.observed_at),
            "publishedAt": parts.timestamp(run.published_at),
        },
        "evidence": parts.level(run),
        "lifecycle": _lifecycle(run),
        "primary": parts.primary(run),
        "cohort": {
            "comparisonKey": cohort.key,
            "profile": parts.profile(cohort),
            "rank": run.standing.rank,
            "size": cohort.size,
            "eligible": not run.standing.exclusions,
            "ineligibleReasons": run.standing.exclusions,
            "headRunId": str(head.public_id) if head else None,
            "rankingVersion": cohort.ranking_version,
        },
        "hardware": parts.cohort_facts(cohort)["hardware"],
        "implementation": {
            **parts.named(implementation),
            "revision": implementation.revision or None,
        },
        "project": parts.named(implementation.project),
        "operation": parts.named(cohort.workload.operation),
        "workload": _workload(cohort.workload),
        "correctness": _correctness(run, result),
        "witness": _witness(result) if result else None,
        "diagnosis": diagnosis,
        "measurements": _measurements(run),
        "hardwareLimit": limit_chart(run, result),
        "protocol": _protocol(run.manifest["protocol"]["spec"]),
        "environment": environment_facts(run),
        "artifacts": _artifacts(run),
        "provenance": {
            "source": parts.source_reference(run.upstream, run),
            "externalId": run.external_id or None,
            "parserVersion": None,
            "snapshotDigest": None,
        },
        "sourceNativeMetrics": parts.native_metrics(run),
        "caveats": parts.caveats(run),
        "doubts": parts.objections(run),
        "attributions": parts.attributions([run.upstream, implementation.upstream]),
        "confirmations": _confirmations(run, result) if result else [],
        "replications": replications(run),
        "profilesUrl": reverse("api:profiles", args=[run.public_id]),
        "attestations": [],
        "manifest": run.manifest,
        "result": result,
    }


def _witness(result: Result) -> Witness | None:
    if "witness" not in result and result["status"] == "passed":
        return {"witnessed": False, "reason": "The runner that measured it had no witness."}
    return result.get("witness")


def _lifecycle(run: Run) -> schema.Lifecycle:
    withdrawal = Withdrawal.objects.filter(run=run).select_related("replacement").first()
    replacement = withdrawal and withdrawal.replacement
    reasons = " ".join(objection["reason"] for objection in parts.objections(run))
    corrected = Run.objects.filter(withdrawal__replacement=run).first()
    return {
        "supersedesId": str(corrected.public_id) if corrected else None,
        "supersededById": str(replacement.public_id) if replacement else None,
        "retracted": None if replacement else parts.withdrawal(withdrawal),
        "disputed": {"reason": reasons} if reasons else None,
        "stale": parts.is_stale(run),
    }


def _workload(workload: Workload) -> schema.RunWorkload:
    spec = workload.manifest["spec"]
    tensors = {
        name: f"{tensor.get('dtype', '')} {tensor.get('shape', [])}"
        for name, tensor in spec.get("tensors", {}).items()
    }
    return {
        "id": str(workload.public_id),
        "digest": workload.digest,
        "label": workload.label,
        "axes": spec.get("axes", {}),
        "cases": workload.cases,
        "tensors": parts.pairs(tensors),
        "tolerance": parts.pairs(spec.get("correctness", {})),
    }


def _correctness(run: Run, result: Result | None) -> schema.Correctness | None:
    stated = run.manifest["run"]["spec"].get("correctness")
    if not stated and not (result and run.status == "passed"):
        return None
    stated = stated or run.manifest["protocol"]["spec"]["correctness"]
    return {
        "comparator": stated.get("comparator", ""),
        "maxAbsoluteError": stated.get("maximumAbsoluteError"),
        "maxRelativeError": stated.get("maximumRelativeError"),
        "matchedRatio": stated.get("matchedRatio"),
        "passed": run.status == "passed",
    }


def _measurements(run: Run) -> list[common.Statistic]:
    columns = ("metric", "unit", "statistic", "value")
    published = run.measurements.order_by("pk").values(*columns, sampleCount=F("sample_count"))
    rows: list[Any] = list(published)
    if not rows and (primary := parts.primary(run)):
        # A leaderboard's millions of runs keep their spread in the manifest, not in rows.
        spread = run.manifest["run"]["spec"].get("measurements", [])
        rows = [primary, *({"sampleCount": run.sample_count} | row for row in spread)]
    return [
        {
            "metric": row["metric"],
            "unit": row["unit"],
            "statistic": row["statistic"],
            "value": row["value"],
            "sampleCount": row["sampleCount"],
        }
        for row in rows
    ]


def _name_and_version(component: Any) -> str | None:
    if not isinstance(component, dict):
        return None
    return " ".join(str(component[key]) for key in ("name", "version") if component.get(key))


def _protocol(spec: Json) -> list[common.Fact]:
    return parts.pairs(
        {"harness": _name_and_version(spec.get("harness")), **spec.get("measurement", {})}
    )


def environment_facts(run: Run) -> list[common.Fact]:
    spec, hardware = run.manifest["environment"]["spec"], run.cohort.hardware
    software = dict(spec.get("software", {}))
    libraries = software.pop("libraries", None)
    software["framework"] = _name_and_version(software.get("framework"))
    gpu = f"{hardware.model} ({hardware.architecture})" if hardware.architecture else hardware.model
    facts = {"gpu": gpu, "uuid": run.device_uuid or None, **software}
    return parts.pairs(facts | (libraries if isinstance(libraries, dict) else {}))


def _artifacts(run: Run) -> list[schema.RunArtifact]:
    """List the publisher's logs of the run. We hold their names, and not their bytes."""
    named = run.manifest["run"]["spec"].get("evidence", {})
    roles = {str(file.get("digest")): role for role, file in named.items()}
    return [
        {
            "role": roles[artifact.digest],
            "digest": artifact.digest,
            "mediaType": artifact.media_type,
            "sizeBytes": artifact.size_bytes,
            "uri": artifact.url or None,
            "availability": "upstream" if artifact.url else "unavailable",
        }
        for artifact in Artifact.objects.filter(digest__in=roles).order_by("pk")
    ]


def _confirmations(run: Run, result: Result) -> list[schema.RunConfirmation]:
    return [
        {
            "runId": str(found.reported.public_id),
            "outcome": found.outcome,
            "reportedNs": found.reported_ns,
            "deviceNs": found.device_ns,
            "waitNs": found.wait_ns,
            "eagerNs": found.eager_ns,
        }
        for found in confirmations(run, result)
    ]


def _diagnosis(result: Result, source: Source) -> Diagnosis | None:
    """Return a failed run's diagnosis. For a result without one, derive it from the status."""
    diagnosis = result.get("diagnosis") or diagnose(result, {}, {}, None)
    if diagnosis is None:
        return None
    # Never the file's own: that one names its author's paths, and readers will paste this.
    mode = result["protocol"].get("mode", "device")
    command = repeat_command(
        source.implementation, result["device"]["kind"], mode, pass_of(result["protocol"])
    )
    diagnosis = {**diagnosis, "reproduce": command}
    return diagnosis if source.may_be_quoted else without_quotes(diagnosis)


def replications(run: Run) -> list[common.Replication]:
    return [
        {
            "runId": str(other.public_id),
            "hardware": other.cohort.hardware.model,
            "deviceUuid": other.device_uuid,
            "primary": parts.measured(other),
            "agrees": agrees,
        }
        for other, agrees in second_opinions(run)
    ]
