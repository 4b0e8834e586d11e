"""Defines a call, which is what a plan is made from, and finds the contracts that perform it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from contests.contract import Contract
from contests.folders import shipped_folder, shipped_names
from contests.operations import TRAFFIC_SIZES
from runner.spec import Json


@dataclass(frozen=True)
class Call:
    role: str
    # One of `OPERATIONS`, with a value for each of its sizes, or one that has no contract yet.
    operation: str
    # With its options, where they are off their defaults.
    sizes: Json
    dtype: str
    calls_per_step: int
    # How it differs from that operation, in which case nothing can time it.
    unknown: str = ""
    quantization: str = ""
    # What one call must read of the weights, and of the cache or a recurrent state.
    weight_bytes: int = 0
    cache_bytes: int = 0

    def case_in(self, contract: Contract) -> Json:
        return {**contract.axes_for(self.sizes), "dtype": self.dtype}

    def shape_in(self, contract: Contract) -> Json:
        """Return the part of its case that stays the same from one step to the next."""
        case, traffic = contract.complete(self.case_in(contract)), traffic_axes(contract)
        return {axis: value for axis, value in case.items() if axis not in traffic}


def traffic_axes(contract: Contract) -> list[str]:
    """Return those that change from call to call in a running model."""
    formulas = contract.performs.axes if contract.performs else {}
    sizes = (one.name for one in contract.axes if not any(isinstance(c, str) for c in one.choices))
    words = {name: re.findall(r"\w+", str(formulas.get(name, name))) for name in sizes}
    return [name for name in words if not {*words[name]}.isdisjoint(TRAFFIC_SIZES)]


def performers(call: Call, loaded: Sequence[Contract] = ()) -> list[Contract]:
    """Return the loaded contracts that perform a call. Without any, return ours, if we have one."""
    if found := [one for one in loaded if one.can_perform(call.operation, call.sizes)]:
        return found
    ours = (shipped_folder(name).contract for name in shipped_names())
    return [*islice((one for one in ours if one.can_perform(call.operation, call.sizes)), 1)]
