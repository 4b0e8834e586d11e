"""Lists a contract's edge cases: its own, and those that follow from its signature.

This runs none of the contract's code and needs no PyTorch, so the service lists the same ones.
"""

import ast
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from runner.edge_cases.definitions import Definitions, plain_value
from runner.expressions import evaluate
from runner.options import absent_inputs, options_of, sets_option
from runner.spec import (
    EDGE_CASES_FILE,
    ILL_CONDITIONED,
    REFERENCE_FILE,
    Json,
    Problem,
    content_digest,
    shape_of,
)

# In `edge_cases.py`, this judges the outputs of all of an edge case's calls together.
CHECK_CALLS = "check_calls"
MAX_EDGE_CASES, MAX_CALLS = 60, 1000
# A race on a GPU may change one element in a dozen calls.
REPEATED_CALLS = {"cuda": 40, "cpu": 4}
# Raise this when a common edge case, or the way that any is judged, changes.
JUDGING_VERSION = 1
# Beyond this many elements, an offset overflows a 32-bit integer.
INT32_ELEMENTS = 2**31
# An edge case looks for gross faults, and must not accuse a kernel for its rounding.
TOLERANCE_FACTOR, MIN_TOLERANCE = 2, 1e-3

USUAL, OVER_2_31 = "usual_values", "over_2_31_elements"
TINY_GRADIENTS, CALL_IN_BETWEEN = "tiny_gradients", "call_in_between"
UPDATED_WEIGHTS = "updated_weights"
# No caller that trains can avoid these, so they are required.
FOR_TRAINING = {
    TINY_GRADIENTS: "The outputs' gradients are about 1e-8, as under a mean of many tokens' "
    "losses. In fp16 the loss is scaled, so they have their usual size.",
    CALL_IN_BETWEEN: "Another forward call comes before the backward, as the next layer's does.",
    UPDATED_WEIGHTS: "The weights change after `setup`, as in an optimizer's step.",
}
# By dtype, what `tiny_gradients` multiplies the outputs' gradients by.
GRADIENT_FACTORS = {"bf16": 2**-24, "fp32": 2**-24, "fp16": 1}
COMMON = {
    USUAL: "The values of a timed call, at the sizes of the other edge cases.",
    **FOR_TRAINING,
    "odd_sizes": "Sizes that are not multiples of a tile's, or of 8.",
    "strided_rows": "Each row is a slice of a wider one, as the parts of a fused projection are.",
    "transposed": "Neighbours in a row are not neighbours in memory.",
    "no_rows": "A batch with nothing in it.",
    "repeatable_bits": "The same inputs give the same bits on each call.",
    "batch_invariant": "A row gets the same bits, whatever its batch.",
    # It comes last, since a kernel's process keeps the memory that it was shown.
    OVER_2_31: "A tensor has more than 2³¹ elements.",
}
ABOUT_ROWS = ("no_rows", "batch_invariant", OVER_2_31)
ABOUT_BITS = ("repeatable_bits", "batch_invariant")


@dataclass(frozen=True)
class EdgeCase:
    name: str
    about: str
    required: bool
    digest: str
    # The axes of each case that it is tried on.
    shapes: list[Json] = field(default_factory=list)
    calls: int = 1
    # For an optional one of the contract's own: the cases in which a caller may meet it unawares.
    met_when: str | None = None
    # The sizes and options that make it what it is, which all of its shapes have.
    own_axes: Json = field(default_factory=dict)


def edge_cases_of(problem: Problem) -> list[EdgeCase]:
    """Raise a ValueError or a SyntaxError for an `edge_cases.py` that cannot be read."""
    own = Definitions(problem.files.get(EDGE_CASES_FILE, b""), EDGE_CASES_FILE)
    plain = (test.args for test in problem.tests if not sets_option(problem, test.args))
    tests = [{k: v for k, v in test.items() if k != "dtype"} for test in plain]
    usual = {k: v for k, v in problem.benchmarks[0].args.items() if k != "dtype"}
    usual |= options_of(problem)
    # An axis that the file leaves out has its default, as it has in the tests.
    base = tests[-1] if tests else usual
    shapes = [base | one for one in _literal(own, "CASES", [{}])]
    odd = [*tests, *(base | one for one in _literal(own, "ODD_CASES", []))]
    optional = _literal(own, "OPTIONAL", {})
    names = [name for name in own.functions if name[0] != "_" and name != CHECK_CALLS]
    if faulty := {*names} & COMMON.keys() or optional.keys() - {*names}:
        raise ValueError(f"{min(faulty)} is a common edge case, or is optional and not defined")
    if len(names) > MAX_EDGE_CASES or not shapes:
        raise ValueError(f"it needs CASES, and may have up to {MAX_EDGE_CASES} edge cases")
    required = (USUAL, *FOR_TRAINING)
    common = [
        _edge_case(name, about, name in required, odd if name == "odd_sizes" else shapes)
        for name, about in COMMON.items()
        if _applies(name, problem) and (odd or name != "odd_sizes")
    ]
    found = [common[0], *(_own(own, name, shapes, optional) for name in names), *common[1:]]
    return found if problem.pass_name == "forward" else [*_for_training(problem, found)]


def _for_training(problem: Problem, found: list[EdgeCase]) -> Iterator[EdgeCase]:
    """Leave out the options, which the training pass does not take."""
    for edge in found:
        if shapes := [shape for shape in edge.shapes if not sets_option(problem, shape)]:
            facts = [edge.digest, is_ill_conditioned(problem, edge)]
            yield replace(edge, shapes=shapes, digest=content_digest(json.dumps(facts).encode()))


def shapes_for(problem: Problem, edge: EdgeCase, takes: Callable[[Json], bool]) -> list[Json]:
    """A kernel that takes none of its shapes, as one for decode alone, gets a test's sizes."""
    if any(map(takes, edge.shapes)):
        return edge.shapes
    conditions = (problem.definition or {}).get("requires", [])
    others = (test.args | edge.own_axes for test in problem.tests)
    allowed = (case for case in others if all(evaluate(one, case) for one in conditions))
    return [*filter(takes, allowed)][-1:] or edge.shapes


def is_ill_conditioned(problem: Problem, edge: EdgeCase) -> bool:
    return edge.name in (problem.definition or {}).get(ILL_CONDITIONED, [])


def row_axis(problem: Problem) -> str | None:
    """Return the axis that counts the rows of the first input, and of every output."""
    definition = problem.definition or {}
    first, *_ = definition["inputs"].values()
    leading = {(one.get("shape") or [None])[0] for one in (first, *definition["outputs"].values())}
    return next((axis for axis in definition["axes"] if leading == {axis}), None)


def row_dimensions(inputs: Json, axis: str, case: Json) -> dict[str, int]:
    """Return where each input that has the rows' axis has it. Block scales have it last."""
    # A size may be a formula that gives the rows only in some cases, as per-token scales do.
    two, three = case | {axis: 2}, case | {axis: 3}
    return {
        name: dimension
        for name, spec in inputs.items()
        for dimension, sizes in enumerate(
            zip(shape_of(spec, two), shape_of(spec, three), strict=True)
        )
        if sizes == (2, 3)
    }


def growing_with_rows(problem: Problem, case: Json) -> list[tuple[str, Json]]:
    """Return the inputs and outputs that are larger in a call of more rows."""
    definition, axis = problem.definition or {}, row_axis(problem) or ""
    specs = [*definition["inputs"].items(), *definition["outputs"].items()]
    absent, doubled = absent_inputs(definition, case), case | {axis: 2 * case[axis]}
    return [
        (name, spec)
        for name, spec in specs
        if name not in absent and shape_of(spec, doubled) != shape_of(spec, case)
    ]


def can_repeat_rows(problem: Problem, case: Json) -> bool:
    """Say whether a large call can be made by repeating each tensor of a small one."""
    specs, axis = growing_with_rows(problem, case), row_axis(problem)
    return not any(spec.get("static") or spec["shape"][0] != axis for _, spec in specs)


def trained_weights(problem: Problem) -> list[str]:
    """Return the static inputs that get a gradient."""
    definition = problem.definition or {}
    wanted = definition["training"]["gradients"]
    return [name for name in wanted if definition["inputs"][name].get("static")]


def tolerance_of(problem: Problem, dtype: str, output: str = "") -> dict[str, float]:
    stated = problem.stated_tolerance(dtype, output)
    return {kind: max(TOLERANCE_FACTOR * share, MIN_TOLERANCE) for kind, share in stated.items()}


def has_many_right_answers(problem: Problem) -> bool:
    return "check" in Definitions(problem.files[REFERENCE_FILE], REFERENCE_FILE).functions


def _applies(name: str, problem: Problem) -> bool:
    if name in FOR_TRAINING:
        is_training = problem.pass_name == "training"
        return is_training and (name != UPDATED_WEIGHTS or bool(trained_weights(problem)))
    if name in ABOUT_ROWS and row_axis(problem) is None:
        return False
    return not (name in ABOUT_BITS and has_many_right_answers(problem))


def _literal(own: Definitions, name: str, default: Any) -> Any:
    value: Any = own.literal(name, default)
    is_list = isinstance(value, list) and all(isinstance(one, dict) for one in value)
    if not (is_list if isinstance(default, list) else isinstance(value, dict)):
        raise ValueError(f"{name} must be {'a list of dicts' if default != {} else 'a dict'}")
    return value


def _own(own: Definitions, name: str, shapes: list[Json], optional: Json) -> EdgeCase:
    """Its keyword-only parameters give its own sizes, and the number of its `calls`."""
    node = own.functions[name]
    if not (about := ast.get_docstring(node)):
        raise ValueError(f"{name} needs a docstring that says what it passes")
    pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    sizes = {one.arg: plain_value(value, name) for one, value in pairs}
    calls = sizes.pop("calls", 1)
    if type(calls) is not int or not 1 <= calls <= MAX_CALLS:
        raise ValueError(f"{name} may make from 1 to {MAX_CALLS:,} calls")
    code = own.source_of([name, CHECK_CALLS], with_docstrings=False)
    resized = [shape | sizes for shape in shapes]
    about = " ".join(about.split())
    edge = _edge_case(name, about, name not in optional, resized, calls, optional.get(name), code)
    return replace(edge, own_axes=sizes)


def _edge_case(
    name: str,
    about: str,
    required: bool,
    shapes: list[Json],
    calls: int = 1,
    met_when: str | None = None,
    code: list[str] | None = None,
) -> EdgeCase:
    distinct = [shape for position, shape in enumerate(shapes) if shape not in shapes[:position]]
    facts = [JUDGING_VERSION, name, distinct, code]
    digest = content_digest(json.dumps(facts, sort_keys=True).encode())
    return EdgeCase(name, about, required, digest, distinct, calls, met_when)
