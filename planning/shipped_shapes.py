"""Says which cases of a contract have the sizes of a shipped model, at any traffic."""

from functools import cache

from contests.contract import Contract
from planning.calls import Call, traffic_axes
from planning.configs import read_architecture
from planning.shipped import ShippedModel, shipped_model
from planning.steps import Serving, calls_of_both_phases
from runner.spec import Json


def shapes_in(contract: Contract, model: ShippedModel) -> list[Json]:
    """Return the values that the model gives the axes other than traffic, for each of its calls."""
    sizes, calls = _sizes_and_calls(model.slug)
    fixed = {axis.name for axis in contract.axes} - {*traffic_axes(contract)}
    # No step of serving computes a loss, but the vocabulary says whose loss it is.
    if "vocab" in fixed and fixed <= sizes.keys():
        return [{axis: sizes[axis] for axis in fixed}]
    own = (call for call in calls if contract.can_perform(call.operation, call.sizes))
    shapes = (call.shape_in(contract) for call in own)
    return [{axis: shape[axis] for axis in fixed} for shape in shapes]


@cache
def _sizes_and_calls(slug: str) -> tuple[Json, list[Call]]:
    shipped = shipped_model(slug)
    assert shipped is not None
    model = read_architecture(shipped.config)
    calls = calls_of_both_phases(model, Serving(tp=shipped.tp))
    return {"hidden": model.hidden, "vocab": model.vocab}, calls
