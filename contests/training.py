"""Derives a contract's training pass from its forward one, and from its `training.yml`."""

from dataclasses import replace

from msgspec import structs, to_builtins

from contests.contract import Argument, Contract, GradientTolerance, Training
from contests.manifests import TrainingFile
from runner.edge_cases.listing import has_many_right_answers
from runner.errors import InputError
from runner.options import sets_option
from runner.spec import GRADIENT_PREFIX, ILL_CONDITIONED, Json, Problem


def training_of(contract: Contract, stated: TrainingFile) -> Training:
    """Return it without its adapters, cases, edge cases and digest, which need the rest first."""
    inputs = {one.name: one for one in contract.inputs}
    for name in (*stated.gradients, *stated.overwritten):
        if name not in inputs or not _has_gradient(inputs[name]) or inputs[name].when:
            raise InputError(f"{name} is no floating-point tensor that every call is passed.")
    if len({*stated.gradients}) < len(stated.gradients):
        raise InputError("`gradients` names an input twice.")
    if static := [name for name in stated.overwritten if inputs[name].static]:
        raise InputError(f"{static[0]} is static, so no kernel may overwrite it.")
    if unknown := stated.tolerances.keys() - {*contract.dtypes}:
        raise InputError(f"The contract has no dtype {min(unknown)}.")
    if not (differentiable := [one for one in contract.outputs if _has_gradient(one)]):
        raise InputError("No output is a floating-point tensor.")
    names = {*inputs, *(o.name for o in contract.outputs), *(axis.name for axis in contract.axes)}
    if taken := names & {GRADIENT_PREFIX + name for name in names}:
        raise InputError(f"The name {min(taken)} is needed for a gradient.")
    return Training(
        gradients=stated.gradients,
        differentiable=[one.name for one in differentiable],
        overwritten=stated.overwritten,
        tolerances=[
            GradientTolerance(dtype, **structs.asdict(one))
            for dtype, one in stated.tolerances.items()
        ],
        bytes=stated.bytes,
        flops=stated.flops,
    )


def training_problem(
    forward: Problem, training: Training, stated: TrainingFile, files: dict[str, bytes]
) -> Problem:
    """Its digest covers the forward problem's signature and reference too."""
    assert forward.definition is not None
    if has_many_right_answers(forward):
        raise InputError("An operation with many right answers has no gradients to check.")
    inputs, outputs = forward.definition["inputs"], forward.definition["outputs"]
    given = {
        GRADIENT_PREFIX + name: _layout(outputs[name]) | {"overwritten": True}
        for name in training.differentiable
    }
    arguments = {
        name: spec | {"overwritten": True} if name in stated.overwritten else spec
        for name, spec in inputs.items()
    }
    tolerances = {"tolerances": to_builtins(stated.tolerances)}
    gradients = {GRADIENT_PREFIX + n: _layout(inputs[n]) | tolerances for n in stated.gradients}
    definition = forward.definition | {
        "inputs": given | arguments,
        "outputs": outputs | gradients,
        "bytes": stated.bytes,
        "training": {
            "gradients": stated.gradients,
            "differentiable": [[*outputs].index(name) for name in training.differentiable],
        },
        "tf32": stated.tf32,
        ILL_CONDITIONED: stated.ill_conditioned,
    }
    return replace(
        forward,
        files=forward.files | files,
        tests=[test for test in forward.tests if not sets_option(forward, test.args)],
        flops=stated.flops,
        definition=definition,
    )


def _has_gradient(argument: Argument) -> bool:
    return argument.shape is not None and "float" in (argument.dtype or "float")


def _layout(spec: Json) -> Json:
    return {key: spec[key] for key in ("shape", "dtype", "dtype_when") if key in spec}
