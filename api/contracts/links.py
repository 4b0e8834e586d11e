"""Leads from a kernel or an operation of the catalog to the contracts that bear on it."""

from collections.abc import Mapping
from urllib.parse import urlencode

from django.db.models import QuerySet

from api.common.parts import timestamp
from api.contracts import reads, schema
from api.contracts.listing import Results
from catalog.contracts import StoredContract, adapters_calling, contract_of, contracts_meaning
from catalog.db.prepared import prepared
from catalog.models import Implementation, Operation
from contests.contract import ADAPTER_LINEAGE, Adapter
from contests.facts import library_facts
from evidence.measuring.versions import stacks_of
from evidence.models import Cell, Run
from evidence.ranking.best_run import timed_runs
from evidence.ranking.head_to_head import cases_in, load_cases, read_cells


def contracts_like(operation: Operation) -> list[schema.ContractReference]:
    """Return the contract that an operation is, or else those that mean the same."""
    if own := contract_of(operation):
        return [_reference(own)]
    return [_reference(one) for one in contracts_meaning(operation.family, operation.slug)]


def grid_path(name: str, **asked: str | None) -> str:
    """Return the address of a contract's page, with those of the parameters that have a value."""
    query = urlencode({key: value for key, value in asked.items() if value})
    return f"/contracts/{name}{'?' * bool(query)}{query}"


def adapter_results(
    kernel: Implementation,
    versions: list[schema.VersionedTime],
    max_cases: int | None,
    asked: Mapping[str, str],
) -> list[schema.AdapterResults]:
    """Return the results of the adapter that a kernel is, or of those that call it.

    `versions` are the kernel's own. `max_cases` cuts each list of results short. `asked` holds
    arguments of `Results.setting`, and perhaps a `pass_name`.
    """
    if not kernel.lineage.startswith(ADAPTER_LINEAGE):
        return [
            row
            for pair in adapters_calling(kernel.lineage)
            for row in _results(*pair, max_cases, asked)
        ]
    contract = contract_of(kernel.operation)
    adapter = contract.adapter_of(kernel) if contract else None
    is_current = adapter is not None and adapter.digest == kernel.digest
    return (
        _results(contract, adapter, max_cases, asked, versions)
        if contract and adapter and is_current
        else []
    )


def across_versions(runs: list[Run]) -> list[schema.VersionedTime]:
    """Return how one kernel's time moved with the versions of its software, oldest first."""
    return [
        {
            "hardware": stack.hardware,
            "versions": stack.versions,
            "runId": str(stack.latest_run.public_id),
            "observedAt": timestamp(stack.latest_run.observed_at),
            "timeRatio": stack.ratio and round(stack.ratio, 3),
            "sharedCohorts": stack.shared_cohorts,
        }
        for stack in stacks_of(runs)
    ]


def _reference(contract: StoredContract) -> schema.ContractReference:
    return {
        "name": contract.name,
        "title": contract.operation.name,
        "inputDtypes": contract.input_dtypes,
        "defaults": contract.defaults,
    }


def _results(
    contract: StoredContract,
    adapter: Adapter,
    max_cases: int | None,
    asked: Mapping[str, str],
    versions: list[schema.VersionedTime] | None = None,
) -> list[schema.AdapterResults]:
    place = dict(asked)
    contract = contract.in_pass(contract.pass_for(adapter, place.pop("pass_name", "forward")))
    results = Results([contract], contract.pass_name)
    setting = results.setting(**place)
    if not (kernels := reads.kernels([adapter.digest], [])):
        return []
    kernel, found = kernels[0], []
    if grid := results.grid(contract, setting):
        own = set(_measured_workloads(grid.pk, kernel.pk))
        load_cases([grid])
        cases = [one for one in cases_in(contract, grid) if one.workload_id in own]
        cases.sort(key=lambda one: [*one.case.values()][::-1])
        found = read_cells(contract, grid, {c.workload_id: c.case for c in cases[:max_cases]})
    placings: list[schema.AdapterPlacing] = [
        {
            "case": one.case,
            "runId": outcome.run_id,
            "status": outcome.status,
            "medianNs": outcome.median_ns,
            "rank": outcome.rank,
            "rivals": len(one.ranked),
            "fastest": {"name": one.ranked[0].name, "slug": one.ranked[0].slug}
            if one.ranked
            else None,
            "ratio": one.ratio(outcome),
        }
        for one in found
        for outcome in one.outcomes
        if outcome.adapter == adapter
    ]
    return [
        {
            "name": kernel.name,
            "slug": kernel.slug,
            **setting,
            "pass": contract.pass_name,
            "passes": contract.passes_of(adapter),
            "contract": _reference(contract),
            "library": library_facts(adapter.library),
            "calls": adapter.calls,
            "calledKernel": reads.called_kernels([adapter]).get(adapter.called_lineage),
            "results": placings,
            "acrossVersions": versions or across_versions(timed_runs(kernel.pk)),
        }
    ]


@prepared
def _measured_workloads(grid_id: int, kernel_id: int) -> QuerySet[Cell, int]:
    cells = Cell.objects.filter(grid=grid_id, run__implementation=kernel_id)
    return cells.values_list("workload", flat=True)
