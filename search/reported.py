"""Finds the reported times that answer a search. They stand beside its picks, and are never one."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from django.db.models import QuerySet

from catalog.contracts import StoredContract, contracts_among, is_contract
from catalog.db.prepared import prepared
from catalog.indexes.axes import find_axis
from catalog.indexes.variants import variants_named
from contests.contract import Contract
from evidence.models import ReportedTable
from evidence.reported.lookup import PLAIN_FORMAT, ReportedTime, ReportedTimes
from runner.spec import Json
from search.choosing import is_named_by
from search.criteria import Criteria
from search.matching import match_operations
from search.query import Query, SizeRange, dimensions
from search.reading import ReadQuery

# What the tables call each dtype. Of several that a search names, the first here counts.
FORMATS = {
    "nvfp4": "nvfp4",
    "fp4": "nvfp4",
    "mxfp4": "w4a16_mxfp4",
    "int4": "int4_wo",
    "fp8": "fp8",
    "fp8_e4m3": "fp8",
    "bf16": PLAIN_FORMAT,
}
OPERATION_KEYS = ("op", "family", "model")
# A table cannot meet any other filter: it states no licence, language or edge case.
CASE_KEYS = ("gpu", "arch", "dtype", "shape")
MET_FILTERS = ("trust:reported", "mode:graph")


class ReportedCase(NamedTuple):
    """The engines' times for one case, card and number format."""

    times: list[ReportedTime]
    # It lacks a size that was asked for.
    is_nearest: bool


def reported_case(reading: ReadQuery, criteria: Criteria) -> ReportedCase | None:
    query = reading.query
    if not _tables_can_answer(query) or not (cards := _covered(criteria.card_ids or [])):
        return None
    asked = next((FORMATS[one] for one in FORMATS if one in query.wanted("dtype")), PLAIN_FORMAT)
    if asked == "fp8" and "block" in reading.required_terms:
        asked, reading = "fp8_block", _without_term(reading, "block")
    # A table's row is taken for a case with every axis at its default.
    plain = (
        ReportedTimes(contract)
        for contract in named_contracts(reading)
        if all(one.admits({}) for one in variants_named(contract, reading.required_terms))
    )
    for times, number_format in _in_format([*plain], asked, reading):
        sizes = sizes_for(times.contract, query)
        for card in cards:
            goals = _goals(times, card, number_format, sizes)
            if case := times.nearest_case(card, goals, number_format):
                found, _ = times.find(card, case, number_format)
                return ReportedCase(found, not all(_has(case, size) for size in sizes))
    return None


def _tables_can_answer(query: Query) -> bool:
    """Say whether it names a GPU, and asks for nothing but a forward time in a known format."""
    others = {str(one) for one in query.filters if one.key not in (*OPERATION_KEYS, *CASE_KEYS)}
    return (
        bool(query.wanted("gpu") or query.wanted("arch"))
        and query.timed_pass in (None, "forward")
        and not query.code
        and others <= {*MET_FILTERS}
        and all(one.value in FORMATS and not one.is_negated for one in query.on("dtype"))
    )


@prepared
def _covered(card_ids: Collection[int]) -> QuerySet[ReportedTable, str]:
    tables = ReportedTable.objects.filter(hardware__in=card_ids).order_by("hardware__model")
    return tables.values_list("hardware__model", flat=True).distinct()


def _without_term(reading: ReadQuery, term: str) -> ReadQuery:
    return replace(
        reading,
        terms=[one for one in reading.terms if one != term],
        required_terms=[one for one in reading.required_terms if one != term],
    )


def named_contracts(reading: ReadQuery) -> list[StoredContract]:
    """Return each contract that the words name, the likeliest first."""
    # The search's own matches will not do: its GPU and dtype drop what we never measured so.
    filters = [one for one in reading.query.filters if one.key in OPERATION_KEYS]
    plain = replace(reading, query=replace(reading.query, filters=filters, sizes=[]))
    ids = [
        match.pk
        for match in (match_operations(plain) if reading.terms or reading.operations else [])
        if match.fits and is_contract(match.operation)
        if reading.operations or is_named_by(match, reading)
    ]
    contracts = contracts_among(ids)
    return [contracts[pk] for pk in ids if pk in contracts]


def _in_format(
    claimed: list[ReportedTimes], asked: str, reading: ReadQuery
) -> list[tuple[ReportedTimes, str]]:
    """Pair each contract with a format. A plain one stands in for a format that has none."""
    own = [(times, times.claim.format) for times in claimed if times.claim]
    # A quantized contract that is named by its slug needs no word for its format.
    is_implied = bool(reading.operations) and asked == PLAIN_FORMAT
    exact = [(times, name) for times, name in own if name == asked or is_implied]
    return exact or [(times, asked) for times, name in own if name == PLAIN_FORMAT]


def sizes_for(contract: Contract, query: Query) -> list[SizeRange]:
    """Return the sizes asked for, under the contract's names for their axes where it has them."""
    axes = [axis.name for axis in contract.axes]
    sizes = [replace(s, axis=s.axis and (find_axis(s.axis, axes) or s.axis)) for s in query.sizes]
    layouts: list[Sequence[str | int]] = [
        *(tensor.shape or [] for tensor in contract.inputs),
        axes,
    ]
    for shape in map(dimensions, query.wanted("shape")):
        names = next((one for one in layouts if len(one) == len(shape)), [""] * len(shape))
        named = zip(map(str, names), shape, strict=True)
        sizes += [SizeRange(name if name in axes else None, n, n) for name, n in named]
    return sizes


def _goals(times: ReportedTimes, card: str, number_format: str, sizes: list[SizeRange]) -> Json:
    """Return a value for each axis that has a size. An unnamed size takes an axis that has it."""
    usual = times.contract.cases([])[0]
    axes = sorted((axis.name for axis in times.contract.axes), key=lambda n: n == times.size_axis)
    goals: Json = {}
    for size in sorted(sizes, key=lambda one: (not one.axis, one.low != one.high)):
        free = [name for name in axes if name == size.axis or not (size.axis or name in goals)]
        for axis in free:
            own = [size, *(one for one in sizes if one.axis == axis)]
            offered = times.values(axis, card, goals, number_format)
            if fitting := [value for value in offered if all(one.admits(value) for one in own)]:
                goals[axis] = min(fitting, key=lambda value: abs(value - usual[axis]))
                break
        else:
            goals |= {axis: min(max(usual[axis], size.low), size.high) for axis in free[:1]}
    return goals


def _has(case: Json, size: SizeRange) -> bool:
    values = (value for axis, value in case.items() if size.axis in (axis, None))
    return any(isinstance(value, int) and size.admits(value) for value in values)
