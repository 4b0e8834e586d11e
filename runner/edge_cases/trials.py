"""Draws an edge case's inputs, has the kernel called on them, and judges what comes back."""

import math
import secrets
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Protocol

import torch

from runner.edge_cases import layouts
from runner.edge_cases.describing import difference, passed_lines
from runner.edge_cases.listing import (
    CHECK_CALLS,
    COMMON,
    GRADIENT_FACTORS,
    INT32_ELEMENTS,
    REPEATED_CALLS,
    EdgeCase,
    can_repeat_rows,
    growing_with_rows,
    is_ill_conditioned,
    row_axis,
    row_dimensions,
    tolerance_of,
)
from runner.formats.contract import TORCH_DTYPES, call_by_name, dtype_of, outside_tolerance
from runner.options import absent_inputs
from runner.result import Verdict
from runner.spec import EDGE_CASES_FILE, ELEMENT_BYTES, Json, Problem, shape_of, work_of

# A batch this large takes other paths through a kernel than a few rows do.
MANY_ROWS = 1031
# That batch is cut short at these, by the kind of device.
MAX_BATCH_BYTES = {"cuda": 2**28, "cpu": 2**23}
MAX_BATCH_FLOPS = {"cuda": 2e11, "cpu": 5e8}
# The kernel's own copy of its outputs and its workspace, over the size of a call's tensors.
MEMORY_FACTOR = 2.5
COMPARED_ELEMENTS = 2**26


class Caller(Protocol):
    """Calls the kernel. Each method raises a Verdict where the kernel fails."""

    def takes(self, case: Json) -> bool:
        """Say whether the kernel's adapter declares that it supports the case."""

    def set_up(self, case: Json, inputs: Json, edge_name: str) -> None:
        """Give the kernel a case and the static ones among the inputs.

        Some edge cases of training change how it is set up or called.
        """

    def call(self, inputs: Json, repeated: Json | None = None) -> Sequence[torch.Tensor]:
        """`repeated` says how often to repeat the rows of some inputs, by their names."""


class Trial:
    """One edge case on one case. Its attributes describe the call that was made last."""

    def __init__(
        self,
        problem: Problem,
        modules: tuple[ModuleType, ModuleType | None],
        edge: EdgeCase,
        case: Json,
        caller: Caller,
        device: torch.device,
        memory_bytes: int | None,
    ) -> None:
        """`modules` are `reference.py` and `edge_cases.py`. `memory_bytes` is the GPU's."""
        assert problem.definition is not None
        self._problem, self._definition = problem, problem.definition
        self._reference, self._own = modules
        self._edge, self._caller = edge, caller
        self._device, self._memory_bytes = device, memory_bytes
        self._tolerance = tolerance_of(problem, case["dtype"])
        self._axis = row_axis(problem) or ""
        self.case, self.seed = case, secrets.randbelow(2**31)
        self._passed: Json = {}

    @property
    def passed(self) -> list[str]:
        return passed_lines(self._passed)

    def run(self) -> None:
        """Raise a Verdict unless the kernel is right."""
        name = self._edge.name
        if name not in COMMON:
            self._on_own_inputs()
        elif change_layout := getattr(layouts, name, None):
            self._in_layout(change_layout)
        elif trial := getattr(self, f"_{name}", None):
            trial()
        else:
            self._call_and_compare(self.case, self._draw(self.case))

    def _on_own_inputs(self) -> None:
        inputs = self._draw(self.case)
        change = getattr(self._own, self._edge.name)
        usual = {name: _kind(value) for name, value in inputs.items()}
        absent = dict.fromkeys(absent_inputs(self._definition, self.case))
        inputs |= call_by_name(change, self._offered(self.case) | absent | inputs) or {}
        for name, value in inputs.items():
            if _kind(value) != usual.get(name):
                reason = f"{name} is {_kind(value)}, and not {usual.get(name, 'an input')}"
                raise Verdict("invalid_reference", f"{EDGE_CASES_FILE} is at fault: {reason}.")
        if check_calls := getattr(self._own, CHECK_CALLS, None):
            outputs = self._call(self.case, inputs, self._edge.calls)
            _require_none(check_calls(**inputs, outputs=[_alone(one) for one in outputs]))
        else:
            self._call_and_compare(self.case, inputs, self._edge.calls)

    def _in_layout(self, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
        inputs = self._draw(self.case)
        for name, spec in self._definition["inputs"].items():
            if "shape" in spec and not spec.get("static") and name in inputs:
                inputs[name] = change(inputs[name])
        self._call_and_compare(self.case, inputs)

    def _tiny_gradients(self) -> None:
        inputs = self._draw(self.case)
        for name in [*inputs][: len(self._definition["training"]["differentiable"])]:
            inputs[name] *= GRADIENT_FACTORS[self.case["dtype"]]
        self._call_and_compare(self.case, inputs)

    def _no_rows(self) -> None:
        self._call(*self._with_rows(self._draw(self.case), 0))

    def _repeatable_bits(self) -> None:
        usual = self.case, self._draw(self.case)
        batch = self._with_rows(usual[1], self._many_rows())
        case, inputs = batch if self._caller.takes(batch[0]) else usual
        (first,) = self._call(case, inputs)
        for _ in range(REPEATED_CALLS[self._device.type] - 1):
            outputs = self._caller.call(inputs)
            self._require_signature(case, outputs)
            self._require_same_bits(outputs, first, "From one call to the next")

    def _batch_invariant(self) -> None:
        inputs, counts = self._draw(self.case), (1, self.case[self._axis], self._many_rows())
        self._require_independent_rows(inputs)
        (alone,) = self._call(*self._with_rows(inputs, 1))
        for count in sorted({*counts} - {1}):
            (outputs,) = self._call(*self._with_rows(inputs, count))
            where = f"For the first row of {count:,}, against that row alone"
            self._require_same_bits([one[:1] for one in outputs], alone, where)

    def _over_2_31_elements(self) -> None:
        """The rows of a small draw are repeated, so that its reference serves for all of them."""
        small, rows = self.case, self.case[self._axis]
        specs = [*self._definition["inputs"].items(), *self._definition["outputs"].items()]
        specs = [one for one in specs if one[0] not in absent_inputs(self._definition, small)]
        growing = growing_with_rows(self._problem, small)
        limit = getattr(self._own, "INT32_ELEMENTS", INT32_ELEMENTS)
        # One more repeat lies wholly beyond the limit.
        repeats = limit // max(_size(spec, small) for _, spec in growing) + 2
        self.case = large = small | {self._axis: rows * repeats}
        if limit == INT32_ELEMENTS:
            self._require_memory(sum(_size(spec, large) for _, spec in specs))
        if not can_repeat_rows(self._problem, small):
            self._call_and_compare(large, self._draw(large))
            return
        self._passed = inputs = self._draw(small)
        self._require_independent_rows(inputs)
        self._caller.set_up(large, inputs, self._edge.name)
        outputs = self._caller.call(inputs, {name: repeats for name, _ in growing})
        self._require_signature(large, outputs)
        self._compare_repeats(inputs, [one.unflatten(0, (repeats, rows)) for one in outputs])

    def _compare_repeats(self, inputs: Json, outputs: list[torch.Tensor]) -> None:
        """Find a wrong repeat in a few large steps, and compare that one as any output is."""
        repeats, rows = outputs[0].shape[:2]
        suspects = [repeats - 1]
        wanted = self._expected(inputs)
        for name, got, want in zip(self._definition["outputs"], outputs, wanted, strict=False):
            tolerance = tolerance_of(self._problem, self.case["dtype"], name)
            step = max(1, COMPARED_ELEMENTS // want.numel())
            for start in range(0, repeats, step):
                part = got[start : start + step].flatten(0, 1)
                tiled = want.repeat(len(part) // rows, *[1] * (want.dim() - 1))
                wrong = outside_tolerance(part, tiled, tolerance).view(len(part) // rows, -1)
                if len(found := wrong.any(1).nonzero()):
                    suspects.insert(0, start + int(found[0]))
                    break
        for repeat in suspects:
            try:
                self._compare(inputs, [one[repeat] for one in outputs], wanted)
            except Verdict as verdict:
                where = f"These inputs were repeated {repeats:,} times. From row {repeat * rows:,}"
                raise Verdict(verdict.status, f"{where}: {verdict.reason}") from None

    def _require_memory(self, elements: int) -> None:
        needed_bytes = MEMORY_FACTOR * elements * ELEMENT_BYTES[self.case["dtype"]]
        if needed_bytes > (self._memory_bytes or 0):
            reason = f"It needs a GPU with {needed_bytes / 2**30:.0f} GiB of memory."
            raise Verdict("unsupported", reason)

    def _require_independent_rows(self, inputs: Json) -> None:
        twice = self._expected(self._with_rows(inputs, 2 * len(next(iter(inputs.values()))))[1])
        for both, want in zip(twice, self._expected(inputs), strict=True):
            if outside_tolerance(both[len(want) :], want, self._tolerance).any():
                raise Verdict("unsupported", "A row of this operation depends on the other rows.")

    def _many_rows(self) -> int:
        if not self._axis:
            return 0
        one_row = self.case | {self._axis: 1}
        two_rows, kind = one_row | {self._axis: 2}, self._device.type
        limits = (
            (self._definition["bytes"], MAX_BATCH_BYTES[kind]),
            (self._problem.flops or "0", MAX_BATCH_FLOPS[kind]),
        )
        fitting = (
            int(limit // max(1, work_of(formula, two_rows) - work_of(formula, one_row)))
            for formula, limit in limits
        )
        return max(2, min(MANY_ROWS, *fitting))

    def _with_rows(self, inputs: Json, count: int) -> tuple[Json, Json]:
        """Return the case and the inputs with this many rows, which repeat where they run out."""
        if not self._axis:
            return self.case, inputs
        changed = dict(inputs)
        for name, dim in row_dimensions(self._definition["inputs"], self._axis, self.case).items():
            if name in inputs:
                repeated = torch.cat([inputs[name]] * (count // inputs[name].shape[dim] + 1), dim)
                changed[name] = repeated.narrow(dim, 0, count).contiguous()
        return self.case | {self._axis: count}, changed

    def _offered(self, case: Json) -> Json:
        return case | {"dtype": TORCH_DTYPES[case["dtype"]], "device": self._device}

    def _draw(self, case: Json) -> Json:
        torch.manual_seed(self.seed)
        values, absent = self._offered(case), absent_inputs(self._definition, case)
        for name in ("static_inputs", "inputs"):
            if draw := getattr(self._reference, name, None):
                values |= call_by_name(draw, values)
            values |= dict.fromkeys(absent)
        return {name: values[name] for name in self._definition["inputs"] if name not in absent}

    def _call(self, case: Json, inputs: Json, count: int = 1) -> list[Sequence[torch.Tensor]]:
        self.case, self._passed = case, inputs
        self._caller.set_up(case, inputs, self._edge.name)
        each = [self._caller.call(inputs) for _ in range(count)]
        for outputs in each:
            self._require_signature(case, outputs)
        return each

    def _call_and_compare(self, case: Json, inputs: Json, count: int = 1) -> None:
        # The reference goes first, so that no kernel is blamed for inputs that have no answer.
        expected = self._expected(inputs)
        for outputs in self._call(case, inputs, count):
            self._compare(inputs, outputs, expected)

    def _require_signature(self, case: Json, outputs: Sequence[torch.Tensor]) -> None:
        specs = self._definition["outputs"]
        if len(outputs) != len(specs):
            raise Verdict(
                "incorrect_shape", f"It returned {len(outputs)} tensors, not {len(specs)}."
            )
        for (name, spec), got in zip(specs.items(), outputs, strict=True):
            dtype = dtype_of(spec, case)
            if (got.dtype, list(got.shape)) != (dtype, shape := shape_of(spec, case)):
                reason = f"{name} is {got.dtype} {list(got.shape)}, and not {dtype} {shape}."
                raise Verdict("incorrect_shape", reason)

    def _expected(self, inputs: Json) -> list[torch.Tensor]:
        """Return the reference's outputs, or none where many answers are right."""
        if hasattr(self._reference, "check"):
            return []
        specs = self._definition["inputs"]
        copies = {name: inputs[name].clone() for name in specs if specs[name].get("overwritten")}
        answer = self._reference.reference(**inputs | copies)
        outputs = answer if isinstance(answer, tuple | list) else [answer]
        # As in a timed call, the reference is rounded once.
        expected = [
            one.to(dtype_of(spec, self.case)).float()
            for one, spec in zip(outputs, self._definition["outputs"].values(), strict=True)
        ]
        if not all(one.isfinite().all() for one in expected):
            raise Verdict("invalid_reference", "The reference's own answer is not finite.")
        return expected

    def _compare(
        self, inputs: Json, outputs: Sequence[torch.Tensor], expected: list[torch.Tensor]
    ) -> None:
        if check := getattr(self._reference, "check", None):
            _require_none(check(**inputs, output=_alone(outputs)))
            return
        for name, got, want in zip(self._definition["outputs"], outputs, expected, strict=True):
            tolerance = tolerance_of(self._problem, self.case["dtype"], name)
            wrong = outside_tolerance(got.float(), want, tolerance)
            if "norm" in tolerance and is_ill_conditioned(self._problem, self._edge):
                wrong = ~got.isfinite()
            if wrong.any():
                raise Verdict("incorrect_numerical", difference(name, got, want, wrong))

    def _require_same_bits(
        self, outputs: Sequence[torch.Tensor], earlier: Sequence[torch.Tensor], where: str
    ) -> None:
        for name, got, want in zip(self._definition["outputs"], outputs, earlier, strict=True):
            if (wrong := got != want).any():
                raise Verdict(
                    "incorrect_numerical", f"{where}, {difference(name, got, want, wrong)}"
                )


def _kind(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{value.dtype} {list(value.shape)} on {value.device}"
    return "a scalar"


def _size(spec: Json, case: Json) -> int:
    return math.prod(shape_of(spec, case))


def _alone(outputs: Sequence[torch.Tensor]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _require_none(reason: str | None) -> None:
    if reason:
        raise Verdict("incorrect_numerical", reason)
