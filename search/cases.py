"""Lists the measured cases of operations, and how each differs from what a query asks for."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from catalog.contracts import contracts_among, is_contract
from catalog.db.prepared import prepared
from catalog.hardware import architecture_of
from catalog.indexes.axes import find_axis
from catalog.indexes.operations import DESCRIPTION_WEIGHT
from catalog.indexes.variants import Variant, variants_named
from catalog.models import Hardware, OperationProfile
from catalog.workloads import dtypes_of, ranking_by, sizes_of
from evidence.models import Cohort, CohortQuerySet
from evidence.units import NANOSECONDS_PER
from runner.dtypes import CASE_DTYPES, DTYPES, is_kind_of
from runner.spec import MODES, Json, case_label, scored
from search.criteria import Criteria, architectures_of
from search.query import Query, SizeRange, dimensions, has_dimensions, passes

# In doublings of a size. Another GPU says less than any other size on the right one.
DISTANCES = {
    "gpu": 40.0,
    "arch": 40.0,
    "dtype": 60.0,
    "shape": 4.0,
    "workload.scope": 4.0,
    "pass": 50.0,
    "mode": 10.0,
    "variant": 30.0,
}
UNKNOWN_AXIS_DISTANCE, SAME_ARCHITECTURE_DISTANCE, SAME_MAKER_DISTANCE = 8.0, 20.0, 35.0
SEARCHED_KEYS = ("pass", "config", "tensors", "swept")


class CaseMismatch(NamedTuple):
    field: str
    requested: str
    observed: str


@dataclass(eq=False)
class TimedCase:
    """Something that has times which compare: a cohort, or one case of our own suite's cohort."""

    cohort: Cohort
    operation_id: int
    label: str
    # One for each case that its time covers.
    sizes: list[dict[str, int]]
    # Likewise, the dtypes that each case states itself.
    dtypes: list[list[str]]
    # The `SEARCHED_KEYS` of its workload's manifest.
    spec: Json
    position: int | None = None
    mismatches: list[CaseMismatch] = field(default_factory=list)
    distance: float = 0
    # A named size that it misses, and its own value on that axis.
    off_size: tuple[SizeRange, int] | None = None
    # Sorts the case that best answers the query first.
    preference: tuple[float, ...] = ()

    @property
    def key(self) -> str:
        return self.cohort.key if self.position is None else f"{self.cohort.key}/{self.position}"

    @property
    def is_training(self) -> bool:
        """Say whether it is of a contract's training pass."""
        return self.spec.get("pass") == "training"

    @property
    def is_on_other_hardware_or_dtype(self) -> bool:
        return any(mismatch.field in ("gpu", "arch", "dtype") for mismatch in self.mismatches)

    def differ(self, name: str, requested: object, observed: object, distance: float) -> None:
        self.mismatches.append(CaseMismatch(name, str(requested), str(observed)))
        self.distance += distance


def measured_cases(profiles: list[OperationProfile], criteria: Criteria) -> list[TimedCase]:
    """Return the operations' timed cases, each with how it differs from the query.

    Other timing modes are left out, and so is a contract's other pass: they answer other questions.
    """
    by_operation = {profile.pk: profile for profile in profiles}
    cases = [*_timed(by_operation, [*filter(criteria.admits_mode, MODES)])]
    of_contracts = {one.pk for one in profiles if is_contract(one.operation)}
    cases = [
        case
        for case in cases
        if case.operation_id not in of_contracts
        or case.is_training == (criteria.query.contract_pass == "training")
    ]
    variants = asked_variants(profiles, criteria.query.required_terms)
    for case in cases:
        for one in variants.get(case.operation_id, []):
            if not one.admits(axes := case.cohort.workload.cases[0]):
                wanted = one.choice or f"not {one.axis.default}"
                name = f"axes.{one.axis.name}"
                case.differ(name, wanted, one.value_in(axes), DISTANCES["variant"])
        if criteria.query.filters or criteria.query.timed_pass:
            _compare_setting(case, by_operation[case.operation_id], criteria)
        for size in criteria.query.sizes:
            _compare_size(case, size)
    return cases


def asked_variants(
    profiles: list[OperationProfile], terms: Collection[str]
) -> dict[int, list[Variant]]:
    """Return them by contract. A word of its name is true of all its cases, so asks for none."""
    described = {
        profile.pk: own
        for profile in profiles
        if is_contract(profile.operation)
        if (own := [term for term in terms if profile.weights.get(term, 0) <= DESCRIPTION_WEIGHT])
    }
    contracts = contracts_among(described.keys()) if described else {}
    return {pk: variants_named(contract, described[pk]) for pk, contract in contracts.items()}


def _timed(profiles: dict[int, OperationProfile], modes: Collection[str]) -> Iterator[TimedCase]:
    # A suite may have dozens of cases, and a cohort for each GPU.
    by_workload: dict[tuple[int, str], list[TimedCase]] = {}
    for cohort in _timed_cohorts(profiles.keys(), ["", *modes]):
        if alike := by_workload.get(key := (cohort.workload_id, cohort.profile)):
            yield from (replace(case, cohort=cohort, mismatches=[]) for case in alike)
        else:
            constants = profiles[cohort.workload.operation_id].constants
            yield from by_workload.setdefault(key, [*_cases_of(cohort, constants)])


@prepared
def _timed_cohorts(operation_ids: Collection[int], modes: Collection[str]) -> CohortQuerySet:
    cohorts = Cohort.objects.ranked().filter(
        workload__operation__in=operation_ids, mode__in=modes, unit__in=NANOSECONDS_PER
    )
    joined = cohorts.select_related("workload", "hardware").order_by("pk")
    return joined.only(
        *("key", "profile", "protocol_summary", "unit", "mode", "size"),
        *("hardware", "workload__public_id", "workload__operation", "workload__label"),
        *("workload__dtypes", "workload__manifest"),
    )


def _cases_of(cohort: Cohort, constants: dict[str, int]) -> Iterator[TimedCase]:
    workload = cohort.workload
    cases, scoring = workload.cases, ranking_by(workload) or "geom"
    sizes = [constants | sizes_of(axes) for axes in cases] or [constants]
    dtypes = [dtypes_of(axes) for axes in cases] or [[]]
    timed, timed_dtypes = list(scored(sizes, scoring)), list(scored(dtypes, scoring))
    spec = {key: value for key, value in workload.manifest["spec"].items() if key in SEARCHED_KEYS}
    yield TimedCase(cohort, workload.operation_id, workload.label, timed, timed_dtypes, spec, None)
    if cohort.profile == Cohort.Profile.OURS and len(sizes) > 1:
        for position, axes in enumerate(cases):
            if (own := ([sizes[position]], [dtypes[position]])) != (timed, timed_dtypes):
                yield TimedCase(
                    cohort, workload.operation_id, case_label(axes), *own, spec, position
                )


def _gpu_distance(card: Hardware, query: Query) -> float:
    asked = [name for one in query.on("gpu") for name in architectures_of(one.value)]
    if (own := architecture_of(card)) in asked:
        return SAME_ARCHITECTURE_DISTANCE
    # NVIDIA's architectures start with `sm`, and AMD's with `gfx`.
    return SAME_MAKER_DISTANCE if own[:2] in {name[:2] for name in asked} else DISTANCES["gpu"]


def _compare_setting(case: TimedCase, profile: OperationProfile, criteria: Criteria) -> None:
    query, card, workload = criteria.query, case.cohort.hardware, case.cohort.workload

    def requested(key: str) -> str:
        return " or ".join(f"{'not ' * one.is_negated}{one.value}" for one in query.on(key))

    for key in criteria.misfits(card):
        observed = card.model if key == "gpu" else architecture_of(card) or "unknown"
        distance = _gpu_distance(card, query) if key == "gpu" else DISTANCES[key]
        case.differ(key, requested(key), observed, distance)
    if not criteria.admits_mode(case.cohort.mode):
        case.differ("mode", requested("mode"), "not stated", DISTANCES["mode"])
    is_backward = any("backward" in name for name in profile.names)
    timed_pass = case.spec.get("pass") or ("backward" if is_backward else "forward")
    # A backward needs its forward, so our training pass answers for both.
    if query.timed_pass and timed_pass != query.timed_pass and not case.is_training:
        case.differ("pass", query.timed_pass, timed_pass, DISTANCES["pass"])
    # Where other workloads state their dtype, this one cannot borrow theirs.
    dtypes = workload.dtypes or (profile.dtypes if "config" not in case.spec else [])
    if is_contract(profile.operation):
        # An option may choose a format, as an fp8 cache does.
        dtypes = [*dtypes, *(one for one in workload.cases[0].values() if one in DTYPES)]
    each = [own or [*profile.named_dtypes, *dtypes] for own in case.dtypes]
    if not all(criteria.admits_dtypes(own) and _has_both_widths(own, query) for own in each):
        observed = ", ".join(dict.fromkeys(chain(*each))) or "not stated"
        case.differ("dtype", requested("dtype"), observed, DISTANCES["dtype"])
    if not query.on("shape"):
        return
    tensors = [t.get("shape", []) for t in case.spec.get("tensors", {}).values()]

    def has_shape(shape: str) -> bool:
        """Say whether a tensor has the shape or, as for a GEMM's three sizes, the axes do."""
        same_rank = [tensor for tensor in tensors if len(tensor) == len(dimensions(shape))]
        if same_rank:
            return dimensions(shape) in same_rank
        return all(has_dimensions(sizes.values(), shape) for sizes in case.sizes)

    if not passes(query.on("shape"), (has_shape(one.value) for one in query.on("shape"))):
        case.differ("shape", requested("shape"), case.label, DISTANCES["shape"])


def _has_both_widths(dtypes: list[str], query: Query) -> bool:
    """Say whether a case has the ordinary dtype that a sentence names beside a quantized one."""
    # "fp8 with fp16 output" asks for both, where `dtype:fp8,fp16` takes either.
    said = [one.value for one in query.on("dtype") if not one.is_strict]
    ordinary = [name for name in said if name in CASE_DTYPES]
    if len(ordinary) in (0, len(said)):
        return True
    return any(is_kind_of(dtype, name) for dtype in dtypes for name in ordinary)


def _compare_size(case: TimedCase, size: SizeRange) -> None:
    # A config may hold a placeholder for the swept axis, under another of its names.
    swept = sizes_of(case.spec.get("swept", {}))
    axis = size.axis and (find_axis(size.axis, swept) or find_axis(size.axis, case.sizes[0]))
    name, requested = f"axes.{axis or size.axis}" if size.axis else "axes", size.bounds.lstrip("=")
    if size.axis and not axis:
        case.differ(name, requested, "no such axis", UNKNOWN_AXIS_DISTANCE)
        return
    each = [[v for name, v in sizes.items() if axis in (name, None)] for sizes in case.sizes]
    admitted = [any(map(size.admits, values)) for values in each]
    if all(admitted):
        return
    values = sorted({value for values in each for value in values})
    doublings = min(map(size.doublings_from, values), default=UNKNOWN_AXIS_DISTANCE)
    if len(each) == 1:
        case.differ(name, requested, values[0] if axis else case.label, doublings)
        case.off_size = (size, values[0]) if axis else case.off_size
        return
    observed = "one of the suite's cases" if any(admitted) else "none of the suite's cases"
    case.differ(name, requested, observed, doublings)
    if not any(mismatch.field == "workload.scope" for mismatch in case.mismatches):
        case.differ("workload.scope", "one case", case.label, DISTANCES["workload.scope"])
