"""Follows a bench from the queue to its runs."""

import re
from collections.abc import Iterable

from django.urls import reverse

from api.benches import schema
from api.common import parts
from api.http.errors import found_or_404
from api.http.readers import Reader, source_for
from api.submissions.workers import job_row
from catalog.contracts import contract_of, stored_contract
from catalog.identity import ID_PATTERN
from catalog.models import Implementation
from catalog.source import Source
from contests.bench import modes_on
from evidence.measuring import bench_jobs
from evidence.measuring.measure_jobs import benched_contract
from evidence.models import EdgeReportFile, Run
from evidence.withholding import without_output, without_reasons
from jobs.models import Job
from runner.result import pass_of
from runner.spec import Json


def find_bench(reference: str) -> Job:
    benches = Job.objects.filter(kind=bench_jobs.JOB_KIND)
    job = benches.filter(pk=reference).first() if re.fullmatch(ID_PATTERN, reference) else None
    return found_or_404(job, "bench", reference)


def bench_dossier(job: Job, reader: Reader | None = None) -> schema.Bench:
    payload: bench_jobs.BenchPayload = job.payload
    outcome, row = job.outcome or {}, job_row(job)
    digests = [*payload["kernels"], *outcome.get("rivals", [])]
    kernels = Implementation.objects.filter(digest__in=digests)
    asked: list[str] = []
    named: dict[int, schema.BenchedKernel] = {}
    sources: dict[int, Source] = {}
    cases: list[Json] = []
    input_dtypes: dict[str, list[str]] = {}
    options: dict[str, Json] = {}
    for kernel in kernels.select_related("operation", "project").order_by("pk"):
        contract = contract_of(kernel.operation)
        assert contract is not None
        contract = contract.in_pass(pass_of(payload))
        if contract.name not in input_dtypes:
            input_dtypes[contract.name] = contract.input_dtypes
            options[contract.name] = contract.options
            cases += bench_jobs.cases_of(contract, payload, row["device"] or "")
        adapter = contract.adapter_of(kernel)
        library = adapter.library.name if adapter else None
        named[kernel.pk] = {"contract": contract.name, "kernel": kernel.slug, "library": library}
        asked += [kernel.slug] * (kernel.digest in payload["kernels"])
        sources[kernel.pk] = source_for(reader, kernel)
    stored = Run.objects.current().filter(job=job).select_related("standing", "result_file")
    runs: list[schema.BenchedRun] = [
        {
            **named[run.implementation_id],
            "runId": str(run.public_id),
            "status": run.shown_status,
            "reason": parts.shown_reason(run, source),
            "result": result if source.may_be_quoted else without_output(result),
        }
        for run in stored.order_by("pk")
        for source, result in [(sources[run.implementation_id], run.result_file.document)]
    ]
    absences = outcome.get("absent", [])
    # A kernel need not take every case, and the contract's own may have changed since.
    if tried := [
        *(run["result"]["case"] for run in runs),
        *(c for a in absences for c in a["cases"]),
    ]:
        cases = [*(case for case in cases if case in tried), *tried]
    # By a stored absence's name, which a retired adapter has since given up.
    by_slug = {kernel.upstream_slug: named[kernel.pk] for kernel in kernels}
    by_slug |= {one["kernel"]: one for one in named.values()}
    files = EdgeReportFile.objects.filter(digest__in=outcome.get("edgeReports", []))
    reports = files.order_by("implementation", "dtype").values_list("implementation", "document")
    return {
        **row,
        "url": reverse("api:bench", args=[job.pk]),
        "contracts": list(dict.fromkeys(kernel["contract"] for kernel in named.values())),
        "inputDtypes": input_dtypes,
        "options": options,
        "kernels": asked,
        "cases": [case for position, case in enumerate(cases) if cases.index(case) == position],
        "modes": modes_on(row["device"] or "", payload["modes"], pass_of(payload)),
        "pass": pass_of(payload),
        "hardware": runs[0]["result"]["device"]["name"] if runs else None,
        "runs": runs,
        "edgeReports": [
            {**named[pk], "report": one if sources[pk].may_be_quoted else without_reasons(one)}
            for pk, one in reports
        ],
        "controls": outcome.get("controls", []),
        "absent": [
            {
                **by_slug[absence["kernel"]],
                "status": "unsupported",
                "reason": absence["reason"],
                "cases": absence["cases"],
            }
            for absence in absences
        ],
    }


def listed_jobs(jobs: Iterable[Job]) -> list[Json]:
    """Describe jobs for a list. One that measures a contract's adapters names it and its cases."""
    rows = []
    for job in jobs:
        row: Json = {**job_row(job), "pass": pass_of(job.payload)}
        if (name := benched_contract(job)) and (contract := stored_contract(name)):
            cases = [*map(contract.without_defaults, job.payload["cases"])]
            row |= {"contract": name, "cases": cases}
        rows.append(row)
    return rows
