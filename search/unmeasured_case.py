"""Finds the case of a contract that would answer a search, where nobody has measured it."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from catalog.contracts import StoredContract, contracts_meaning, is_contract
from catalog.indexes.variants import variants_named
from catalog.models import OperationProfile
from runner.dtypes import dtype_named
from runner.errors import InputError
from runner.spec import Json
from search.cases import measured_cases
from search.criteria import Criteria
from search.matching import profiles_in_brief
from search.query import SizeRange
from search.reading import ReadQuery
from search.reported import named_contracts, sizes_for


class UnmeasuredCase(NamedTuple):
    contract: StoredContract
    case: Json


def unmeasured_case(
    reading: ReadQuery, criteria: Criteria, chosen: OperationProfile | None
) -> UnmeasuredCase | None:
    """`chosen` is the operation that answers the search, which may mean the same as a contract."""
    query = reading.query
    is_specific = query.sizes or any(map(query.wanted, ("gpu", "dtype", "shape", "mode")))
    if not (is_specific or (chosen and is_contract(chosen.operation))):
        return None
    contracts = named_contracts(reading)
    if chosen and not contracts:
        contracts = contracts_meaning(chosen.operation.family, chosen.operation.slug)
    if chosen and reading.operations:
        # An operation that is named by its slug brings its own sizes, as rmsnorm-h5120 does.
        fixed = [SizeRange(axis, size, size) for axis, size in chosen.constants.items()]
        criteria = Criteria(replace(query, sizes=[*fixed, *query.sizes]))
    pass_name = query.contract_pass
    for contract in (one.in_pass(pass_name) for one in contracts if pass_name in one.passes):
        (profile,) = profiles_in_brief(OperationProfile.objects.filter(pk=contract.operation.pk))
        if case := _case_of(contract, profile.named_dtypes, criteria):
            is_measured = any(not one.mismatches for one in measured_cases([profile], criteria))
            return None if is_measured else UnmeasuredCase(contract, case)
    return None


def _case_of(contract: StoredContract, named_dtypes: list[str], criteria: Criteria) -> Json | None:
    """Put the sizes asked for into the nearest of the contract's own cases that can take them."""
    sizes = [size for size in sizes_for(contract, criteria.query) if not size.is_negated]
    axes = [axis.name for axis in contract.axes if not axis.choices]
    # A size without a name is most often a width, and widths come last.
    free = [
        a.name for a in contract.axes if a.default is None and all(s.axis != a.name for s in sizes)
    ]
    unnamed = [size for size in sizes if size.axis is None][: len(free)]
    by_axis: dict[str, SizeRange] = dict(
        zip(free[len(free) - len(unnamed) :], unnamed, strict=True)
    )
    by_axis |= {size.axis: size for size in sizes if size.axis}
    fixed = [*named_dtypes, *(dtype_named(name) or name for name in contract.input_dtypes)]
    dtypes = [dtype for dtype in contract.dtypes if criteria.admits_dtypes([dtype, *fixed])]
    if not dtypes or by_axis.keys() - {*axes}:
        return None

    def distance(case: Json) -> float:
        return sum(size.doublings_from(case[axis]) for axis, size in by_axis.items())

    variants = variants_named(contract, criteria.query.required_terms)
    fitting = (case for case in contract.cases([]) if all(one.admits(case) for one in variants))
    for usual in sorted(fitting, key=distance):
        asked = {axis: min(max(usual[axis], s.low), s.high) for axis, s in by_axis.items()}
        dtype = usual["dtype"] if usual["dtype"] in dtypes else dtypes[0]
        with suppress(InputError):
            return contract.case(usual | asked | {"dtype": dtype})
    return None
