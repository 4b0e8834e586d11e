"""Builds a contract's dispatch table, from the one rule that recommends a kernel."""

from collections.abc import Sequence
from dataclasses import replace

from django.db.models import Q

from catalog.contracts import StoredContract
from catalog.models import Implementation
from catalog.source import Source, served_implementation_ids
from contests.contract import BASELINE_LIBRARY
from contests.facts import library_facts, signature_of
from evidence.measuring.versions import versions_of
from evidence.models import Grid, Run
from evidence.ranking.edge_cases import failed_kernels
from evidence.ranking.gradients import proven_under_gradients
from evidence.ranking.head_to_head import HeadToHead, Placing, head_to_heads
from evidence.recommending import in_recommended_order, recommend, stated_limits
from planning.calls import traffic_axes
from planning.dispatch import schema, setups
from planning.picking import is_cpu
from runner.edge_cases.report import FAILURES
from runner.errors import InputError
from runner.result import WRONG_ANSWERS

# The kernels that are proven under gradients on a device: each one's key, with a dtype.
Trained = set[tuple[int, str]]


def dispatch_table(
    contract: StoredContract, mode: str, grids: Sequence[Grid], reference: str | None
) -> schema.DispatchTable:
    """`grids` are those of one mode. `reference` is the contract's, if it may be served."""
    if contract.withholds_dispatch():
        raise InputError(f"A package needs {contract.name}'s dispatch.py, which is not served.")
    found = [
        (_device(grid), _for_a_package(case))
        for grid in grids
        for case in head_to_heads(contract, grid)
    ]
    trained = {_device(g): proven_under_gradients(contract, g.hardware_id) for g in grids}
    found.sort(key=lambda pair: (pair[0], *pair[1].case.values()))
    kernels = _Kernels(contract, [case for _, case in found])
    has_own_fallback = setups.binds(contract.dispatch or "", "run")
    fallback = None if has_own_fallback else kernels.fallback()
    gpu_fallback = kernels.gpu_fallback()
    # PyTorch's adapter may not take every option, or may work in place and so lose a gradient.
    adapter = contract.adapter_of(fallback) if fallback else None
    overwrites = any(one.overwritten for one in contract.inputs)
    is_partial = not adapter or adapter.condition or (fallback and kernels.kept[fallback.pk])
    is_enough = has_own_fallback or not (is_partial or overwrites)
    if not (has_own_fallback or fallback or reference):
        raise InputError(
            f"Neither a PyTorch adapter of {contract.name} nor its reference is served here, "
            "so a package would have nothing to call for other shapes."
        )
    ids = {pick.kernel_id for _, case in found for pick in in_recommended_order(case.ranked)}
    ids |= {one.pk for one in (fallback, gpu_fallback) if one}
    return {
        "name": contract.name,
        "title": contract.operation.name,
        "mode": mode,
        "signature": signature_of(contract),
        "operation": contract.performs.operation if contract.performs else None,
        "trafficAxes": traffic_axes(contract),
        "metWhen": {one.name: one.met_when for one in contract.edge_cases if one.met_when},
        "declaration": contract.dispatch,
        "gpuFallback": gpu_fallback.slug if gpu_fallback else None,
        "fallback": fallback.slug if fallback else None,
        "reference": None if is_enough else reference,
        "kernels": kernels.listing(ids),
        "rows": [
            _row(device, case, kernels.picks(case), trained[device]) for device, case in found
        ],
    }


def _device(grid: Grid) -> str:
    return "cpu" if is_cpu(grid.hardware.model) else grid.hardware.model


def _for_a_package(case: HeadToHead) -> HeadToHead:
    """Rule out the kernels that fail on inputs which a caller may pass in this case unawares.

    The package itself applies each kernel's limits to the layout and the sizes of a call.
    """
    met = case.contract.edge_cases_met(case.case)

    def obstacles(one: Placing) -> list[str]:
        names = sorted(met & _failed_edge_cases(one))
        return [f"It fails the edge case {name}, which such a call may meet." for name in names]

    outcomes = [replace(one, obstacles=one.obstacles + obstacles(one)) for one in case.outcomes]
    return replace(case, outcomes=outcomes)


def _failed_edge_cases(one: Placing) -> set[str]:
    outcomes = one.edge_verdict["outcomes"] if one.edge_verdict else {}
    return {name for name, outcome in outcomes.items() if outcome in FAILURES}


class _Kernels:
    """The contract's adapters, and the submitted kernels that hold a rank."""

    def __init__(self, contract: StoredContract, cases: Sequence[HeadToHead]) -> None:
        self._contract = contract
        self._outcomes = [outcome for case in cases for outcome in case.outcomes]
        self._ranked = [outcome for case in cases for outcome in case.ranked]
        is_adapter = Q(digest__in=[adapter.digest for adapter in contract.adapters])
        is_ranked = Q(pk__in={outcome.kernel_id for outcome in self._ranked})
        self._by_id = Implementation.objects.filter(is_adapter | is_ranked).in_bulk()
        self._served_ids = served_implementation_ids(self._by_id)
        # A number that is an axis too is part of the case, so it cannot change under a `setup`.
        axes = {one.name for one in contract.axes}
        numbers = {one.name for one in contract.inputs if one.shape is None}
        static = {one.name for one in contract.inputs if one.static} - (numbers & axes)
        # A compiled kernel has no `setup`.
        self.kept = {
            pk: setups.kept_by_setup(Source.of(self._by_id[pk]).main_file, static)
            for pk in self._served_ids
        }
        # Those whose `setup` may keep a static input that every call has.
        conditional = {one.name for one in contract.inputs if one.when}
        self._keeping_ids = {pk for pk, names in self.kept.items() if names - conditional}

    def picks(self, case: HeadToHead) -> list[Placing]:
        """Return the best kernel and, if it needs `prepare`, the best one that does not."""
        plain = recommend([one for one in case.outcomes if one.kernel_id not in self._keeping_ids])
        best = case.recommendation.best if case.recommendation else None
        if best and plain and best.kernel_id in self._keeping_ids:
            return [best, plain.best]
        return [best] if best else []

    def fallback(self) -> Implementation | None:
        """Return PyTorch's first adapter. Its others force a back end, which may refuse a call."""
        adapters = self._contract.adapters
        usual = next((one.digest for one in adapters if one.library.name == BASELINE_LIBRARY), None)
        return self._usable(usual)

    def gpu_fallback(self) -> Implementation | None:
        name = setups.value_of(self._contract.dispatch or "", "GPU_FALLBACK")
        slug = f"{self._contract.name}-{name}".replace("_", "-")
        return self._usable(
            next((a.digest for a in self._contract.adapters if a.slug == slug), None)
        )

    def _usable(self, digest: str | None) -> Implementation | None:
        wrong_ids = {one.kernel_id for one in self._outcomes if one.status in WRONG_ANSWERS}
        # It gets calls of every size, so it would meet each of these.
        unawares = {one.name for one in self._contract.edge_cases if one.met_when}
        wrong_ids |= {o.kernel_id for o in self._outcomes if unawares & _failed_edge_cases(o)}
        wrong_ids |= failed_kernels(self._served_ids)
        usable = (self._by_id[pk] for pk in self._served_ids - self._keeping_ids - wrong_ids)
        return next((kernel for kernel in usable if kernel.digest == digest), None)

    def listing(self, ids: set[int]) -> list[schema.DispatchKernel]:
        in_order = sorted(self._ranked, key=lambda one: one.observed_at)
        latest = {one.kernel_id: one.run_pk for one in in_order if one.kernel_id in ids}
        runs = Run.objects.filter(pk__in=latest.values())
        versions = {run.implementation_id: versions_of(run) for run in runs}
        # Only `prepare` may wait for the GPU to read an axis from a tensor.
        declaration = self._contract.dispatch or ""
        reads_axes = setups.binds(declaration, "read_axes")
        reads_axes &= not setups.binds(declaration, "assume_axes")
        return [
            {
                "name": kernel.name,
                "slug": kernel.slug,
                "library": library_facts(adapter.library) if adapter else None,
                "versions": versions.get(kernel.pk, {}),
                "needsPrepare": reads_axes or kernel.pk in self._keeping_ids,
                "keeps": sorted(self.kept.get(kernel.pk, ())),
                "supports": adapter.condition if adapter else None,
            }
            for kernel in sorted((self._by_id[pk] for pk in ids), key=lambda one: one.slug)
            for adapter in [self._contract.adapter_of(kernel)]
        ]


def _row(
    device: str, case: HeadToHead, picks: Sequence[Placing], trained: Trained
) -> schema.DispatchRow:
    if found := case.recommendation:
        reasons = {one.slug: found.why_passed_over(one) for one in found.passed_over}
    else:
        reasons = {one.slug: " ".join(one.obstacles) for one in case.ranked}
    for one in case.outcomes:
        if one.run_status in WRONG_ANSWERS:
            reasons[one.slug] = "It gave a wrong answer."
        elif failure := one.edge_verdict and one.edge_verdict["failure"]:
            reasons[one.slug] = f"It fails the required edge case {failure['edgeCase']}."
    return {
        "device": device,
        "case": case.case,
        "kernels": [_pick(case, one, trained) for one in picks],
        "ranking": [_pick(case, one, trained) for one in in_recommended_order(case.ranked)],
        "passedOver": [{"kernel": slug, "reason": reason} for slug, reason in reasons.items()],
    }


def _pick(case: HeadToHead, one: Placing, trained: Trained) -> schema.DispatchPick:
    # A backward that may destroy an input is of no use to a caller who does not know.
    training = case.contract.training
    is_trained = (one.kernel_id, case.case["dtype"]) in trained
    gradients = training.gradients if training and is_trained and not training.overwritten else []
    outcomes = one.edge_verdict["outcomes"] if one.edge_verdict else {}
    optional = (edge.name for edge in case.contract.edge_cases if not edge.required)
    return {
        "kernel": one.slug,
        "runId": one.run_id,
        "medianNs": one.time,
        "provenOn": [name for name in optional if outcomes.get(name) == "right"],
        "gradients": gradients,
        **stated_limits(one),
    }
