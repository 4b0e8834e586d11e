"""Runs the jobs that measure a contract's kernels head to head, and stores their runs."""

from collections.abc import Sequence
from itertools import groupby
from typing import TypedDict

from catalog.contracts import StoredContract, adapters_calling, contract_of, is_contract
from catalog.models import Implementation
from catalog.source import Source
from contests.bench import Absence, Entrant, modes_on, try_edge_cases
from contests.contract import Adapter
from contests.runners import Control, Runners
from evidence.measuring.digests import edge_report_digest
from evidence.measuring.recording import Finding, record_results
from jobs.leases import Lease
from runner.edge_cases.report import EdgeReport
from runner.errors import InputError
from runner.result import Device
from runner.spec import Json, Mode, package_key

JOB_KIND = "bench"


class BenchPayload(TypedDict):
    # The digests of implementations of contracts.
    kernels: list[str]
    # Empty for each contract's own cases, and for every mode that the device has.
    cases: list[Json]
    modes: list[Mode]


def rivals_for(kernel: Implementation) -> list[str]:
    """Return the digests of the contracts' kernels that measuring this one runs, if any."""
    if is_contract(kernel.operation):
        return [kernel.digest]
    return [adapter.digest for _, adapter in adapters_calling(kernel.lineage)]


def packages_of(digests: Sequence[str]) -> list[str]:
    """Return the packages that these kernels call."""
    adapters = (
        contract.adapter_of(kernel)
        for contract, kernels in _by_contract(digests)
        for kernel in kernels
    )
    return sorted({package_key(adapter.library.package) for adapter in adapters if adapter})


def run_job(lease: Lease, runners: Runners, device: Device) -> None:
    payload: BenchPayload = lease.job.payload
    modes = modes_on(device["kind"], payload["modes"])
    findings: list[Finding] = []
    absences: list[Absence] = []
    controls: list[Control] = []
    reports: list[tuple[EdgeReport, Implementation]] = []
    for contract, kernels in _by_contract(payload["kernels"]):
        if (stored := contract.operation.current_problem()) is None:
            raise InputError(contract.operation.why_no_problem())
        by_slug = {kernel.slug: kernel for kernel in kernels}
        entrants = [entrant_of(kernel, contract.adapter_of(kernel)) for kernel in kernels]
        cases = contract.cases(payload["cases"])
        usual, beside = [], {}
        for runner, plan in runners.plan(stored.for_runner(), cases, entrants, device).items():
            absences += plan.absent
            (tried,) = try_edge_cases([plan], runner, device, lease.report, lease.check)
            reports += [(report, by_slug[entrant.name]) for entrant, report in tried]
            for entrant, results in plan.run(runner, device, modes, lease.report, lease.check):
                if entrant is plan.control:
                    beside[runner] = [(entrant, one) for one in results]
                    continue
                usual += [(entrant, one) for one in results]
                findings += [Finding(one, by_slug[entrant.name], plan.problem) for one in results]
        for runner, own in beside.items():
            controls += runners.controls(runner, own, usual)

    def store() -> Json:
        runs = [run for run, _ in record_results(findings, lease.job, edge_reports=reports)]
        # Where one run must stand for the job, a failure is the one to see.
        first = min(runs, key=lambda r: (not r.edge_failure, r.status == "passed"), default=None)
        # A report that repeats an earlier one has no row of its own.
        digests = [edge_report_digest(kernel.digest, report) for report, kernel in reports]
        run_id = first and str(first.public_id)
        return {"runId": run_id, "absent": absences, "edgeReports": digests, "controls": controls}

    lease.finish(store)


def _by_contract(digests: Sequence[str]) -> list[tuple[StoredContract, list[Implementation]]]:
    kernels = Implementation.objects.filter(digest__in=digests).select_related("operation")
    groups = groupby(kernels.order_by("operation", "pk"), key=lambda kernel: kernel.operation)
    return [(found, list(own)) for operation, own in groups if (found := contract_of(operation))]


def entrant_of(kernel: Implementation, adapter: Adapter | None) -> Entrant:
    return Entrant(kernel.slug, Source.of(kernel).for_runner(), adapter, is_fixed=True)
