"""Turns the runner's result into a run."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db import transaction

from catalog.contracts import case_workload, contract_of
from catalog.identity import identity_of, manifest
from catalog.models import Hardware, Implementation, Upstream, Workload
from catalog.source import Source
from catalog.workloads import STATISTICS, workload_for
from evidence.measuring.digests import cohort_key, edge_report_digest, run_identity
from evidence.models import Cohort, EdgeReportFile, ResultFile, Row, Run
from evidence.ranking.edge_cases import cohorts_of_kernels
from evidence.refresh import refresh
from jobs.models import Job
from kernelproof.client.identity import json_digest
from runner.edge_cases.report import EdgeReport
from runner.errors import InputError
from runner.result import Protocol, Result, of_pass, pass_of
from runner.spec import Json, Problem, case_label, scored

OUR_SLUG = "kernelproof"
SUBMISSIONS_SLUG = "submissions"


def our_upstream() -> Upstream:
    defaults = {"name": "Kernelproof", "kind": "runner"}
    return Upstream.objects.get_or_create(slug=OUR_SLUG, defaults=defaults)[0]


class Finding(NamedTuple):
    result: Result
    implementation: Implementation
    problem: Problem


def record_result(
    result: Result,
    implementation: Implementation,
    problem: Problem,
    job: Job | None = None,
    publisher: Upstream | None = None,
) -> tuple[Run, bool]:
    """Return the stored run, and whether it is new. Only a `job` of ours makes it verified."""
    return record_results([Finding(result, implementation, problem)], job, publisher)[0]


@transaction.atomic
def record_results(
    findings: Sequence[Finding],
    job: Job | None = None,
    publisher: Upstream | None = None,
    edge_reports: Sequence[tuple[EdgeReport, Implementation]] = (),
) -> list[tuple[Run, bool]]:
    """Do as `record_result` for each, and compute the ranks only once."""
    stored = [_store(*finding, job, publisher) for finding in findings]
    new = [run for run, is_new in stored if is_new]
    tried = {kernel for report, kernel in edge_reports if _store_edge_report(report, kernel, job)}
    if kernels := tried | {run.implementation for run in new}:
        refresh(
            cohort_ids={run.cohort_id for run in new} | cohorts_of_kernels(k.pk for k in tried),
            operation_ids={kernel.operation_id for kernel in kernels},
        )
    return stored


def check_finding(result: Result, implementation: Implementation, problem: Problem) -> None:
    """Raise an InputError unless the result is of this very kernel and problem."""
    if result["kernel"]["digest"] != Source.of(implementation).for_runner().digest:
        raise InputError(f"The result is for other source than {implementation.slug}'s.")
    if result["problem"]["digest"] != problem.digest:
        raise InputError(f"The result is for another revision of the problem {problem.name}.")
    if pass_of(result["protocol"]) != problem.pass_name:
        raise InputError(f"The result is not of the {problem.pass_name} pass, as its problem is.")
    if ("case" in result) != (problem.format == "contract"):
        raise InputError("A result names its `case` if it is a contract's, and only then.")


def _store_edge_report(report: EdgeReport, kernel: Implementation, job: Job | None) -> bool:
    """Say whether it is new."""
    row = edge_report_row(report, kernel.digest)
    if EdgeReportFile.objects.filter(digest=row.digest).exists():
        return False
    row.implementation, row.hardware, row.job = kernel, _hardware(report, is_seen=True), job
    _stored(row, digest=row.digest)
    return True


def edge_report_row(report: EdgeReport, kernel_digest: str) -> EdgeReportFile:
    """Return the unsaved row, without its links to other rows."""
    return EdgeReportFile(
        digest=edge_report_digest(kernel_digest, report),
        dtype=report["dtype"],
        problem_digest=report["problem"]["digest"],
        document=report,
    )


def _store(
    result: Result,
    implementation: Implementation,
    problem: Problem,
    job: Job | None,
    publisher: Upstream | None,
) -> tuple[Run, bool]:
    check_finding(result, implementation, problem)
    # One kernel's results take turns, so that a pass and a failure cannot miss each other.
    Implementation.objects.select_for_update(no_key=True).only("pk").get(pk=implementation.pk)
    operation = implementation.operation
    if "case" in result and (contract := contract_of(operation)):
        workload = case_workload(contract.in_pass(problem.pass_name), result["case"])
        workload.operation = operation
        workload = _stored(workload, digest=workload.digest)
    else:
        workload = workload_for(operation, problem)
    run = run_row(result, implementation.digest, workload)
    if known := Run.objects.filter(digest=run.digest).first():
        return known, False
    cohort = cohort_row(result, workload, publisher)
    cohort.workload, cohort.hardware = workload, _hardware(result, is_seen=job is not None)
    run.implementation, run.cohort = implementation, _stored(cohort, key=cohort.key)
    run.upstream, run.job = publisher or our_upstream(), job
    run.save()
    ResultFile.objects.create(run=run, document=result)
    return run, True


def _stored(row: Row, **identity: str) -> Row:
    """Return the stored row that `identity` names, and store `row` if there is none."""
    fields = {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}
    return type(row)._default_manager.get_or_create(**identity, defaults=fields)[0]


def run_row(result: Result, kernel_digest: str, workload: Workload) -> Run:
    """Return the unsaved run, without its links to other rows."""
    score = result["score"]
    return Run(
        **identity_of(run_identity(kernel_digest, result)),
        status=result["status"],
        reason=result["reason"] or "",
        flags=result["flags"],
        value=score and score["valueNs"],
        low=score and score["lowNs"],
        high=score and score["highNs"],
        sample_count=_scored_samples(result),
        device_uuid=result["device"]["uuid"],
        observed_at=datetime.fromisoformat(result["startedAt"]),
        manifest=_manifest(result, kernel_digest, workload),
    )


def _scored_samples(result: Result) -> int | None:
    cases = scored(result["cases"], result["problem"]["rankingBy"])
    return sum(len(samples) for case in cases for samples in case["samplesNs"]) or None


def _statistic(result: Result) -> str:
    ranking_by = result["problem"]["rankingBy"]
    return "median" if ranking_by == "last" else STATISTICS[ranking_by]


def hardware_row(result: Result | EdgeReport) -> Hardware:
    device = result["device"]
    vendor = "nvidia" if device["kind"] == "cuda" else "cpu"
    return Hardware(model=device["name"], vendor=vendor, architecture=device["architecture"])


def _hardware(result: Result | EdgeReport, *, is_seen: bool) -> Hardware:
    """Return the device's row. What our worker sees of it overrules a file that named it first."""
    row = hardware_row(result)
    if is_seen:
        facts = {"vendor": row.vendor, "architecture": row.architecture}
        Hardware.objects.filter(model=row.model).exclude(**facts).update(**facts)
    return _stored(row, model=row.model)


def cohort_key_of(result: Result, workload_digest: str, publisher_slug: str | None) -> str:
    """Return a result's cohort key. Uploads get a cohort apart, since samples can be made up."""
    problem, device = result["problem"]["digest"], result["device"]["name"]
    key = cohort_key(workload_digest, problem, device, _protocol(result), _statistic(result))
    return json_digest({"cohort": key, "publisher": publisher_slug}) if publisher_slug else key


def _protocol(result: Result) -> Protocol:
    """Return the protocol to rank by. All that pass a contract's tolerance have full precision."""
    protocol = result["protocol"]
    return {**protocol, "precision": "full"} if "case" in result else protocol


def cohort_row(result: Result, workload: Workload, publisher: Upstream | None = None) -> Cohort:
    """Return the unsaved cohort, without its links to other rows."""
    protocol = _protocol(result)
    summary = f"Kernelproof runner v{protocol['version']}, {protocol['timer'].replace('_', ' ')}"
    if protocol.get("mode", "device") != "device":
        summary += f", {protocol['mode']} mode"
    if pass_of(protocol) == "training":
        summary += ", training pass"
    if protocol["precision"] != "full" and result["status"] == "passed":
        summary += f", {protocol['precision']} precision"
    if publisher:
        summary += ", uploaded"
    return Cohort(
        key=cohort_key_of(result, workload.digest, publisher.slug if publisher else None),
        profile=Cohort.Profile.UPSTREAM if publisher else Cohort.Profile.OURS,
        protocol_summary=summary,
        metric="latency",
        unit="ns",
        statistic=_statistic(result),
        mode=protocol.get("mode", ""),
        problem_digest=result["problem"]["digest"] if "mode" in protocol else "",
    )


def _manifest(result: Result, kernel_digest: str, workload: Workload) -> Json:
    """Describe the run in the shape of imported manifests, so that one reader serves both."""
    device, software, protocol = result["device"], result["software"], result["protocol"]
    run: Json = {
        "status": result["status"],
        "observedAt": result["startedAt"],
        "implementationDigest": kernel_digest,
        "workloadDigest": workload.digest,
        "problemDigest": result["problem"]["digest"],
    }
    if "case" in result and result["cases"]:
        run["shareOfLimit"] = result["cases"][0]["shareOfLimit"]
    if peaks := [peak for case in result["cases"] if (peak := case.get("peakBytes")) is not None]:
        run["peakBytes"] = max(peaks)
    if "case" in result and (failed := result["failedCase"]) not in (None, result["case"]):
        run["failedTest"] = case_label(failed or {})
    method = {
        "harness": {"name": protocol["harness"], "version": str(protocol["version"])},
        "correctness": {"comparator": "problem_checker"},
        "measurement": {
            "timer": protocol["timer"],
            "cache": protocol["cache"],
            **({"mode": protocol["mode"]} if "mode" in protocol else {}),
            **of_pass(pass_of(protocol)),
            "precision": protocol["precision"],
            "primaryStatistic": _statistic(result),
        },
    }
    environment = {
        "hardware": {
            "product": device["name"],
            "architecture": device["architecture"],
            "uuid": device["uuid"],
        },
        "software": {
            "driver": device["driver"],
            "cudaToolkit": software["cuda"],
            "framework": {"name": "pytorch", "version": software["torch"]},
            "libraries": {
                "python": software["python"],
                "triton": software["triton"],
                **software.get("packages", {}),
                **software.get("compilers", {}),
            },
            "isolation": result["isolation"],
        },
    }
    return {
        "run": manifest("BenchmarkRun", run),
        "protocol": manifest("BenchmarkProtocol", method),
        "environment": manifest("ExecutionEnvironment", environment),
    }
