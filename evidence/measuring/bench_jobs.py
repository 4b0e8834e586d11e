"""Runs the jobs that measure a contract's kernels head to head, and stores their runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby, product

from django.db.models import Q

from catalog.contracts import (
    StoredContract,
    adapters_calling,
    case_workload,
    contract_of,
    is_contract,
)
from catalog.models import Implementation
from catalog.source import Source
from contests.bench import Absence, Entrant, modes_on, plan_bench, try_edge_cases
from contests.contract import Adapter
from contests.limits import usual_cases
from contests.runners import Control, Runners
from evidence.measuring.digests import edge_report_digest
from evidence.measuring.recording import Finding, record_results
from evidence.models import Run
from jobs.leases import Lease
from runner.client import Runner
from runner.edge_cases.report import EdgeReport
from runner.errors import InputError
from runner.options import within_options
from runner.result import PROTOCOL_VERSION, Device, OfPass, Result, pass_of
from runner.spec import Json, Mode, Pass, Problem, package_key

JOB_KIND = "bench"
# A kernel that cannot be captured is right all the same.
RIGHT_STATUSES = ("passed", "not_capturable")

CasesByModes = dict[tuple[Mode, ...], list[Json]]


class BenchPayload(OfPass):
    # The digests of implementations of contracts. A submitted one brings its unmeasured rivals.
    kernels: list[str]
    # Empty for each contract's own cases, and for every mode that the device has.
    cases: list[Json]
    modes: list[Mode]


def rivals_for(kernel: Implementation, pass_name: Pass = "forward") -> list[str]:
    """Return the digests of the contracts' kernels that measuring this one runs, if any."""
    if is_contract(kernel.operation):
        return [kernel.digest]
    return [adapter.digest for _, adapter in adapters_calling(kernel.lineage, pass_name)]


def pass_to_measure(kernel: Implementation, asked: Pass | None) -> Pass:
    """By default it is the forward pass, but for an adapter that has none."""
    name = asked or "forward"
    if contract := contract_of(kernel.operation):
        name = contract.pass_for(contract.adapter_of(kernel), name)
    elif not adapters_calling(kernel.lineage, name):
        name = "forward"
    if asked not in (None, name):
        raise InputError(f"{kernel.slug} has no {asked} pass.")
    return name


def packages_of(digests: Sequence[str]) -> list[str]:
    """Return the packages that these kernels call."""
    adapters = (
        contract.adapter_of(kernel)
        for contract, kernels in _by_contract(digests)
        for kernel in kernels
    )
    return sorted({package_key(adapter.library.package) for adapter in adapters if adapter})


def cases_of(contract: StoredContract, payload: BenchPayload, device_kind: str) -> list[Json]:
    if payload["cases"] or (stored := contract.current_problem()) is None:
        return contract.cases(payload["cases"])
    return contract.cases(usual_cases(stored.for_runner(), device_kind))


def run_job(lease: Lease, runners: Runners, device: Device) -> None:
    payload: BenchPayload = lease.job.payload
    bench = _Bench(lease, runners, device)
    for stored_contract, kernels in _by_contract(payload["kernels"]):
        contract = stored_contract.in_pass(pass_of(payload))
        if (stored := contract.current_problem()) is None:
            raise InputError(contract.operation.why_no_problem())
        problem, cases = stored.for_runner(), cases_of(contract, payload, device["kind"])
        groups = _by_modes(contract, cases, payload, device["kind"])
        bench.measure(contract, problem, kernels, groups)
        for kernel in (one for one in kernels if contract.adapter_of(one) is None):
            takes = within_options(entrant_of(kernel, None).rival, problem).supports
            shared = {modes: [*filter(takes, own)] for modes, own in groups.items()}
            # They are timed apart, so that a stranger's kernel cannot spoil the times it meets.
            bench.measure(contract, problem, _unmeasured_adapters(contract, shared, device), shared)
    lease.finish(bench.store)


class _Bench:
    """Gathers what one job finds."""

    def __init__(self, lease: Lease, runners: Runners, device: Device) -> None:
        self._lease, self._runners, self._device = lease, runners, device
        self._digests: list[str] = []
        self._findings: list[Finding] = []
        self._absences: list[Absence] = []
        self._controls: list[Control] = []
        self._reports: list[tuple[EdgeReport, Implementation]] = []

    def measure(
        self,
        contract: StoredContract,
        problem: Problem,
        kernels: list[Implementation],
        groups: CasesByModes,
    ) -> None:
        device, progress = self._device, (self._lease.report, self._lease.check)
        self._digests += [kernel.digest for kernel in kernels]
        by_slug = {kernel.slug: kernel for kernel in kernels}
        entrants = [entrant_of(kernel, contract.adapter_of(kernel)) for kernel in kernels]
        cases = [case for own in groups.values() for case in own]
        usual: list[tuple[Entrant, Result]] = []
        beside: dict[Runner, list[tuple[Entrant, Result]]] = defaultdict(list)
        for runner, whole in self._runners.plan(problem, cases, entrants, device).items():
            self._absences += whole.absent
            (tried,) = try_edge_cases([whole], runner, device, *progress)
            self._reports += [(report, by_slug[entrant.name]) for entrant, report in tried]
            for modes, own in groups.items():
                plan = plan_bench(problem, own, whole.present, runner.machine, device)
                plan = replace(plan, control=whole.control)
                for entrant, results in plan.run(runner, device, modes, *progress):
                    if entrant is plan.control:
                        beside[runner] += [(entrant, one) for one in results]
                        continue
                    usual += [(entrant, one) for one in results]
                    kernel = by_slug[entrant.name]
                    self._findings += [Finding(one, kernel, plan.problem) for one in results]
        for runner, timed in beside.items():
            self._controls += self._runners.controls(runner, timed, usual)

    def store(self) -> Json:
        job, reports = self._lease.job, self._reports
        stored = record_results(self._findings, job, edge_reports=reports)
        asked = job.payload["kernels"]
        first = standing_for(run for run, _ in stored if run.implementation.digest in asked)
        return {
            "runId": first and str(first.public_id),
            "rivals": [digest for digest in self._digests if digest not in asked],
            "absent": self._absences,
            # A report that repeats an earlier one has no row of its own.
            "edgeReports": [edge_report_digest(kernel.digest, one) for one, kernel in reports],
            "controls": self._controls,
        }


def standing_for(runs: Iterable[Run]) -> Run | None:
    """Where one run must stand for many, a failure is the one to see, and then a time."""
    return min(
        runs,
        key=lambda run: (run.shown_status in RIGHT_STATUSES, run.status != "passed", run.pk),
        default=None,
    )


def _by_modes(
    contract: StoredContract, cases: list[Json], payload: BenchPayload, device_kind: str
) -> CasesByModes:
    """Group the cases by their modes. Where it has the choice, a contract may spare a case some."""
    modes = modes_on(device_kind, payload["modes"], contract.pass_name)
    is_default = device_kind != "cpu" and not (payload["cases"] or payload["modes"])
    groups = defaultdict(list)
    for case in cases:
        own = contract.modes_for(case, modes) if is_default else modes
        groups[tuple(own or modes)].append(case)
    return groups


def _unmeasured_adapters(
    contract: StoredContract, groups: CasesByModes, device: Device
) -> list[Implementation]:
    """Return the adapters that lack a result on this model of device, for a case that they take."""
    runs = Run.objects.current().filter(
        # An eager time depends on the host's CPU, so it can stand in only on its own card.
        Q(device_uuid=device["uuid"]) | ~Q(cohort__mode="eager", status="passed"),
        cohort__hardware__model=device["name"],
        cohort__problem_digest=contract.problem_digest,
        result_file__document__protocol__version=PROTOCOL_VERSION,
    )
    columns = ("implementation__digest", "cohort__workload__digest", "cohort__mode")
    measured = set(runs.exclude(status="unsupported").conclusive().values_list(*columns))
    lacking = {
        adapter.digest
        for modes, group in groups.items()
        for case in group
        for workload in [case_workload(contract, case)]
        for adapter, mode in product(contract.adapters, modes)
        if adapter.supports(case) and (adapter.digest, workload.digest, mode) not in measured
    }
    return list(Implementation.objects.filter(digest__in=lacking).order_by("pk"))


def _by_contract(digests: Sequence[str]) -> list[tuple[StoredContract, list[Implementation]]]:
    kernels = Implementation.objects.filter(digest__in=digests).select_related("operation")
    groups = groupby(kernels.order_by("operation", "pk"), key=lambda kernel: kernel.operation)
    return [(found, list(own)) for operation, own in groups if (found := contract_of(operation))]


def entrant_of(kernel: Implementation, adapter: Adapter | None) -> Entrant:
    return Entrant(kernel.slug, Source.of(kernel).for_runner(), adapter, is_fixed=True)
