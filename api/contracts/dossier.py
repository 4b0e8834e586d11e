"""Builds one contract's dossier: its grid of cases by kernels, its signature and its adapters."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import msgspec

from api.common import parts
from api.common.schema import Named
from api.contracts import reads, schema
from api.contracts.listing import Results
from api.edge_cases import outcomes as edges
from api.edge_cases.schema import EdgeCase
from api.http.errors import ApiError, found_or_404, invalid, not_found
from api.problem_files.dossier import served_problem
from catalog.contracts import StoredContract, stored_contract
from catalog.identity import is_slug
from catalog.models import Hardware, Implementation, read_blobs
from contests.case_text import read_case
from contests.facts import library_facts, signature_of
from contests.files.text import as_text
from contests.limits import MAX_CASE_BYTES, MAX_CASE_FLOPS
from evidence.measuring.versions import versions_of
from evidence.models import Run
from evidence.ranking.edge_cases import standing_outcomes
from evidence.ranking.head_to_head import (
    HeadToHead,
    Placing,
    cases_in,
    load_cases,
    read_cells,
)
from evidence.recommending import stated_limits
from evidence.withholding import WITHHELD, edge_failure_reason
from runner.errors import InputError
from runner.result import blames_kernel
from runner.spec import REFERENCE_FILE, TRAINING_FILE, Json, Pass

# More than this cannot be read at a glance, and takes long to draw.
CELLS_ON_A_PAGE, MIN_CASES_ON_A_PAGE = 480, 12


def find_contract(name: str, pass_name: Pass = "forward") -> StoredContract:
    if (contract := stored_contract(name) if is_slug(name) else None) is None:
        raise not_found("contract", name)
    return in_pass(contract, pass_name)


def in_pass(contract: StoredContract, pass_name: Pass) -> StoredContract:
    try:
        return contract.in_pass(pass_name)
    except InputError as error:
        raise invalid({"pass": str(error)}) from None


def contract_dossier(
    contract: StoredContract,
    hardware: str = "",
    mode: str = "",
    case: str = "",
    page: int = 0,
    kernel: str = "",
) -> schema.ContractDossier:
    """Without a `page`, it has every case."""
    tried_on = reads.tried_devices(contract.operation.pk, contract.problem_digest)
    results = Results([contract], contract.pass_name, tried_on)
    setting = results.setting(hardware, mode)
    grid = results.grid(contract, setting)
    page_size = max(MIN_CASES_ON_A_PAGE, CELLS_ON_A_PAGE // max(1, len(contract.adapters)))
    wanted, cases, found = wanted_values(contract, case), [], []
    if grid:
        load_cases([grid])
        cases = [one for one in cases_in(contract, grid) if wanted.items() <= one.case.items()]
        shown = cases[(page - 1) * page_size : page * page_size] if page else cases
        found = read_cells(contract, grid, {one.workload_id: one.case for one in shown})
    cells, reference = _Cells(contract, found, kernel), reference_of(contract)
    is_withheld = contract.operation.pk in results.withheld_ids
    edge_cases = edges.listed_edge_cases(contract, is_withheld=is_withheld)
    tried = cells.edge_outcomes(results.device(setting))
    same_meaning = [
        Named(name=name, slug=slug)
        for family, slug, name in reads.operations_of(contract.families)
        if contract.means_the_same_as(family, slug)
    ]
    is_training = contract.pass_name == "training"
    reported = reads.reported_training([one["slug"] for one in same_meaning]) if is_training else []
    return {
        **results.row(contract, setting),
        **setting,
        "pass": contract.pass_name,
        "signature": signature_of(contract),
        "gradients": _gradients(contract) if is_training else None,
        "reportedRuns": parts.result_rows(reported),
        "reference": reference,
        "defaultCases": contract.cases([]),
        "kernels": cells.kernels(grid.summary["kernelWins"] if grid else {}, edge_cases, tried),
        "sweeps": cells.sweeps(grid.summary["sweepAxis"]) if grid else [],
        "edgeCases": edges.matrix(edge_cases, tried),
        "matchingCases": len(cases),
        "pageCount": math.ceil(len(cases) / page_size),
        "axisValues": {
            name: sorted({one.case[name] for one in cases})
            for name in (*(axis.name for axis in contract.axes), "dtype")
        },
        "sameMeaning": same_meaning,
        "measurable": reference is not None,
        "caseLimits": {"bytes": MAX_CASE_BYTES, "flops": MAX_CASE_FLOPS},
    }


def _gradients(contract: StoredContract) -> schema.Gradients:
    assert contract.training is not None
    return {
        "inputs": contract.training.gradients,
        "overwritten": contract.training.overwritten,
        "tolerances": msgspec.to_builtins(contract.training.tolerances),
        "reference": reference_of(contract, TRAINING_FILE),
    }


def wanted_values(contract: StoredContract, text: str) -> Json:
    try:
        return contract.checked_values(read_case(text)) if text else {}
    except InputError as error:
        raise invalid({"case": str(error)}) from None


class _Cells:
    """Loads what the cells need beyond their times, in a fixed number of queries."""

    def __init__(self, contract: StoredContract, found: Sequence[HeadToHead], guest: str) -> None:
        self._contract, self._found = contract, found
        digests = [adapter.digest for adapter in contract.adapters]
        if guest:
            own = Implementation.objects.filter(operation=contract.operation)
            digests.append(found_or_404(own.named(guest).first(), "kernel", guest).digest)
        self._picks = Counter(o.recommendation.best.kernel_id for o in found if o.recommendation)
        winner_ids = {
            winner.kernel_id for one in found for winner in (*one.winners, *one.unbeaten)
        } | {*self._picks}
        self._kernels = sorted(
            reads.kernels(digests, winner_ids),
            key=lambda kernel: [*digests, kernel.digest].index(kernel.digest),
        )
        self._kernel_ids = {kernel.pk for kernel in self._kernels}
        self._files = {
            (pk, path): digest for pk, path, digest in reads.served_files(self._kernel_ids)
        }
        self._served_ids = {pk for pk, _ in self._files}
        outcomes = [outcome for one in found for outcome in self._shown(one)]
        self._latest = {
            outcome.kernel_id: outcome.run_pk
            for outcome in sorted(outcomes, key=lambda outcome: outcome.observed_at)
        }
        wanted = {outcome.run_pk for outcome in outcomes if outcome.rank is None}
        wanted |= {*self._latest.values(), *(one.ranked[0].run_pk for one in found if one.ranked)}
        self._runs: dict[int, Run] = {run.pk: run for run in reads.runs(wanted)}

    def edge_outcomes(self, device: Hardware | None) -> dict[str, edges.Outcomes]:
        """Return those of the kernels that were tried, by slug."""
        found = standing_outcomes(self._contract, device.pk, self._kernel_ids) if device else {}
        return {kernel.slug: found[kernel.pk] for kernel in self._kernels if kernel.pk in found}

    def kernels(
        self, wins: dict[str, int], edge_cases: list[EdgeCase], tried: dict[str, edges.Outcomes]
    ) -> list[schema.GridKernel]:
        called = reads.called_kernels(self._contract.adapters)
        sources = read_blobs(
            {
                kernel.slug: digest
                for kernel in self._kernels
                if (digest := self._files.get((kernel.pk, kernel.entry_path)))
            }
        )
        rows: list[schema.GridKernel] = []
        for kernel in self._kernels:
            adapter, run_pk = self._contract.adapter_of(kernel), self._latest.get(kernel.pk)
            own = tried.get(kernel.slug, {})
            rows.append(
                {
                    **parts.named(kernel),
                    "library": library_facts(adapter.library) if adapter else None,
                    "calls": adapter.calls if adapter else None,
                    "calledKernel": called.get(adapter.called_lineage) if adapter else None,
                    "supports": adapter.condition if adapter else None,
                    "wins": wins.get(kernel.slug, 0),
                    "recommendations": self._picks[kernel.pk],
                    "versions": versions_of(self._runs[run_pk]) if run_pk else {},
                    "source": as_text(sources[kernel.slug]) if kernel.slug in sources else None,
                    "edgeCasePackages": edges.packages_of(own) if own else {},
                    "proven": edges.is_proven(edge_cases, own),
                }
            )
        return rows

    def sweeps(self, axis: str) -> list[schema.CaseSweep]:
        def fixed(one: HeadToHead) -> Json:
            return {name: value for name, value in one.case.items() if name != axis}

        return [
            {"axis": axis, "fixed": others, "cases": [self._case(one) for one in group]}
            for others, group in groupby(self._found, fixed)
        ]

    def _shown(self, one: HeadToHead) -> list[Placing]:
        return [outcome for outcome in one.outcomes if outcome.kernel_id in self._kernel_ids]

    def _case(self, one: HeadToHead) -> schema.MeasuredCase:
        best = self._runs[one.ranked[0].run_pk] if one.ranked else None
        share = best and best.manifest["run"]["spec"].get("shareOfLimit")
        return {
            "case": one.case,
            "cohortKey": one.cohort_key,
            "winners": [winner.slug for winner in one.winners],
            "unbeaten": [outcome.slug for outcome in one.unbeaten],
            "recommended": _recommended(one),
            "rivals": len(one.ranked),
            "gainOverPytorch": one.gain and round(one.gain, 3),
            "pytorchDetour": one.pytorch_detour,
            "shareOfLimit": share if isinstance(share, int | float) else None,
            "results": [self._outcome(one, outcome) for outcome in self._shown(one)],
        }

    def _outcome(self, one: HeadToHead, outcome: Placing) -> schema.GridCell:
        return {
            "kernel": outcome.slug,
            "runId": outcome.run_id,
            "status": outcome.status,
            "reason": self._why_unranked(outcome),
            "blamesKernel": blames_kernel(outcome.status),
            "medianNs": outcome.median_ns,
            "lowNs": outcome.low_ns,
            "highNs": outcome.high_ns,
            "peakBytes": outcome.peak_bytes,
            "rank": outcome.rank,
            "ratio": one.ratio(outcome),
            "evidence": parts.LEVELS[outcome.level],
            "observedAt": parts.timestamp(outcome.observed_at),
        }

    def _why_unranked(self, outcome: Placing) -> str | None:
        if outcome.rank is not None:
            return None
        run = self._runs[outcome.run_pk]
        is_served = outcome.kernel_id in self._served_ids
        if run.edge_failure:
            return edge_failure_reason(run.edge_failure, may_quote=is_served)
        if run.reason:
            reason = run.reason if is_served else WITHHELD
            test = run.manifest["run"]["spec"].get("failedTest")
            return f"On the test {test}: {reason}" if test else reason
        return " ".join(flag["reason"] for flag in run.all_flags) or None


def _recommended(one: HeadToHead) -> schema.RecommendedKernel | None:
    if (found := one.recommendation) is None:
        return None
    return {
        "kernel": found.best.slug,
        "runId": found.best.run_id,
        "medianNs": found.best.time,
        "summary": found.summary,
        "warnings": found.warnings,
        **stated_limits(found.best),
    }


def reference_of(contract: StoredContract, path: str = REFERENCE_FILE) -> str | None:
    """A contract that came in an export has no reference, and one may have been taken down."""
    try:
        problem, _ = served_problem(contract.operation, contract.pass_name)
    except ApiError:
        return None
    files = read_blobs(problem.file_digests)
    return as_text(files[path]) if path in files else None
