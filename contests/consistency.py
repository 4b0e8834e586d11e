"""Checks that the parts of a contract's manifest fit each other."""

from contests.contract import Contract
from contests.operations import OPERATIONS
from runner.dtypes import CASE_DTYPES, DTYPES
from runner.errors import InputError
from runner.spec import Json


def check_contract(contract: Contract) -> None:
    """Raise an InputError that names the first part which does not fit."""
    _check_names(contract)
    _check_performs(contract)
    _check_reported(contract)


def _check_names(contract: Contract) -> None:
    if unknown := set(contract.dtypes) - set(CASE_DTYPES):
        raise InputError(f"A tolerance is for {', '.join(CASE_DTYPES)}, not for {min(unknown)}.")
    for one in (*contract.inputs, *contract.outputs):
        if one.dtype and one.dtype not in (known.torch_name for known in DTYPES.values()):
            raise InputError(f"Give {one.name}'s dtype by PyTorch's name, such as float32.")
    is_conditional = [bool(one.when) for one in contract.inputs]
    if is_conditional != sorted(is_conditional) or any(one.when for one in contract.outputs):
        raise InputError("Only the last inputs may have `when`.")
    if any(one.when and one.overwritten for one in contract.inputs):
        raise InputError("An input that has `when` cannot be overwritten.")
    for axis in contract.axes:
        if axis.name in ("dtype", "device", "element_bytes", "modes"):
            raise InputError(f"The name {axis.name} is taken, so no axis can have it.")
        if len({type(choice) for choice in axis.choices}) > 1:
            raise InputError(f"The choices of {axis.name} must be all words or all numbers.")
        if axis.default is not None and axis.checked(axis.default) != axis.default:
            raise InputError(f"The default of {axis.name} is none of its choices.")


def _check_performs(contract: Contract) -> None:
    if (performs := contract.performs) is None:
        return
    if (sizes := OPERATIONS.get(performs.operation)) is None:
        raise InputError(f"performs.operation is one of {', '.join(OPERATIONS)}.")
    if unknown := performs.axes.keys() - {axis.name for axis in contract.axes}:
        raise InputError(f"performs.axes names {min(unknown)}, which is no axis.")
    try:
        contract.axes_for(dict.fromkeys(sizes, 4096))
    except ValueError as error:
        raise InputError(
            f"performs.axes must give each axis by a formula over {', '.join(sizes)}: {error}"
        ) from None


def _check_reported(contract: Contract) -> None:
    if (claim := contract.reported) is None:
        return
    if unknown := claim.axes.keys() - {axis.name for axis in contract.axes}:
        raise InputError(f"reported.axes names {min(unknown)}, which is no axis.")
    if claim.dtype not in contract.dtypes:
        raise InputError(f"reported.dtype is one of {', '.join(contract.dtypes)}.")


def try_formulas(contract: Contract, cases: list[Json]) -> None:
    """Raise a ValueError for a formula or a condition that cannot be evaluated."""
    for case in cases:
        for formula in (contract.moved_bytes, contract.held_bytes, contract.flop_count):
            formula(case)
        for adapter in contract.adapters:
            adapter.supports(case)
