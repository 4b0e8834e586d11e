"""Contracts. A call's data is the arguments of `run`, in order. `docs/contracts.md` has more."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from runner.dtypes import CASE_DTYPES, DTYPES
from runner.formats.base import Oracle
from runner.formats.quick_check import QuickCheck
from runner.options import absent_inputs, conditional_inputs, own_dtype
from runner.spec import Case, Entry, Json, Problem, work_of

TORCH_DTYPES = {name: getattr(torch, DTYPES[name].torch_name) for name in CASE_DTYPES}
# Among what `setup` is offered, this tells a candidate the names of the conditional inputs.
KEYWORDS = "conditional inputs"


class ContractOracle(Oracle):
    def __init__(self, problem: Problem, folder: Path, device: torch.device) -> None:
        super().__init__(problem, folder, device)
        assert problem.definition is not None
        self._definition = problem.definition
        self._tensor_specs = [s for s in self._definition["inputs"].values() if "shape" in s]
        self.has_own_checker = hasattr(self.module, "check")
        # An integer tensor may be an index or a page table, which selects what gets read.
        self.reads_all_inputs = not any("int" in s.get("dtype", "") for s in self._tensor_specs)
        self._keywords = conditional_inputs(self._definition)
        # The outputs' dtypes follow from the case, which `reference` is not told.
        self._output_dtypes: list[torch.dtype] = []
        self._may_use_tf32 = False

    def _generate_static(self, case: Case) -> Json:
        """Return the static inputs, with the axes and the dtype, which `setup` may ask for too."""
        axes = case.args | {"dtype": TORCH_DTYPES[case.args["dtype"]]}
        if hasattr(self.module, "static_inputs"):
            axes |= call_by_name(self.module.static_inputs, axes | {"device": self.device})
        return axes | conditional_values(self._definition, case.args)

    def _generate(self, case: Case, seed_offset: int) -> Any:
        static = self.static_inputs(case)
        outputs = self._definition["outputs"].values()
        self._output_dtypes = [dtype_of(spec, case.args) for spec in outputs]
        self._may_use_tf32 = self._definition.get("tf32", False) and case.args["dtype"] == "bf16"
        values = static | call_by_name(self.module.inputs, static | {"device": self.device})
        values |= conditional_values(self._definition, case.args)
        return tuple(values[name] for name in self._definition["inputs"])

    def reference(self, data: Any) -> Any:
        """Run the reference, which computes in high precision, and round its outputs once."""
        with tf32(is_allowed=self._may_use_tf32):
            outputs = self.normalise(self.module.reference(**self._named(data)))
        return tuple(one.to(dtype) for one, dtype in zip(outputs, self._output_dtypes, strict=True))

    def normalise(self, output: Any) -> Any:
        return tuple(output) if isinstance(output, list | tuple) else (output,)

    def mismatch(self, case: Case, data: Any, output: Any, expected: Any) -> str | None:
        named = list(zip(self._definition["outputs"], output, expected, strict=True))
        for name, got, want in named:
            if got.shape != want.shape or got.dtype != want.dtype:
                return f"{name} is {got.dtype} {list(got.shape)}"
        if self.has_own_checker:
            given = output[0] if len(output) == 1 else output
            reason: str | None = self.module.check(**self._named(data), output=given)
            return reason
        for name, got, want in named:
            limits = self.problem.stated_tolerance(case.args["dtype"], name)
            if wrong := int(outside_tolerance(got, want.float(), limits).sum()):
                worst = float((got.float() - want.float()).abs().max())
                return (
                    f"{name}: {wrong} of {want.numel()} elements are outside the tolerance, by up "
                    f"to {worst:.3g}. The tolerance is {limits['relative']:g} of an element's size "
                    f"plus {limits['absolute']:g} of its row's root mean square"
                ) + (f", and {limits['norm']:g} of the norm in all" if "norm" in limits else "")
        return None

    def quick_check(self, case: Case, expected: list[Any]) -> QuickCheck | None:
        if self.has_own_checker:
            return None
        return QuickCheck(expected, self._tolerances(case))

    def _tolerances(self, case: Case) -> list[Json]:
        dtype, outputs = case.args["dtype"], self._definition["outputs"]
        return [self.problem.stated_tolerance(dtype, name) for name in outputs]

    def overwritten_inputs(self) -> set[int]:
        return {n for n, spec in enumerate(self._tensor_specs) if spec.get("overwritten")}

    def stated_bytes(self, case: Case) -> int | None:
        return work_of(self._definition["bytes"], case.args)

    def allowed_error(self, case: Case) -> float | None:
        """A contract's tolerance sets the precision, so whatever passes has the full one."""
        return float("inf")

    def name_inputs(self, skeleton: Any) -> list[tuple[str, Any]]:
        return list(zip(self._definition["inputs"], skeleton["tuple"], strict=False))

    def name_outputs(self, skeleton: Any) -> list[tuple[str, Any]]:
        return list(zip(self._definition["outputs"], skeleton["tuple"], strict=False))

    @classmethod
    def bind(
        cls, module: Any, reload: Callable[[], Any], entry: Entry, statics: list[Json]
    ) -> list[Callable[[Any], Any]]:
        kernels = []
        for copy, static in enumerate(statics):
            if copy and hasattr(module, "setup") and not _takes_state(module, entry):
                # Its `setup` keeps what it makes in the module, so each copy needs its own.
                module = reload()
            kernels.append(_set_up(module, entry, static))
        return kernels

    def _named(self, data: Any) -> Json:
        named = zip(self._definition["inputs"], data, strict=True)
        return {name: one for name, one in named if one is not None or name not in self._keywords}


def conditional_values(definition: Json, case: Json) -> Json:
    """Return None for each conditional input that the case lacks, and the names of them all."""
    if not (names := conditional_inputs(definition)):
        return {}
    return {**dict.fromkeys(absent_inputs(definition, case)), KEYWORDS: names}


def dtype_of(spec: Json, case: Json) -> torch.dtype:
    name = own_dtype(spec, case)
    dtype: torch.dtype = getattr(torch, name) if name else TORCH_DTYPES[case["dtype"]]
    return dtype


def _takes_state(module: Any, entry: Entry) -> bool:
    return "state" in inspect.signature(getattr(module, entry.symbol)).parameters


def _set_up(module: Any, entry: Entry, static: Json) -> Callable[[Any], Any]:
    run, static = getattr(module, entry.symbol), dict(static)
    if keywords := static.pop(KEYWORDS, None):
        run = _with_keywords(run, keywords, static)
    if not hasattr(module, "setup"):
        return lambda data: run(*data)
    for name, parameter in inspect.signature(module.setup).parameters.items():
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if is_named and name not in static and parameter.default is parameter.empty:
            raise TypeError(f"setup asks for {name}, but may ask only for {', '.join(static)}")
    state = call_by_name(module.setup, static)
    if _takes_state(module, entry):
        return lambda data: run(*data, state=state)
    return lambda data: run(*data)


def _with_keywords(run: Callable[..., Any], names: list[str], static: Json) -> Callable[..., Any]:
    """A call's data ends with every conditional input. Pass those that the case has, by name."""
    count = len(names)
    given = [(name, n - count) for n, name in enumerate(names) if static.get(name, ...) is not None]
    return lambda *data, **more: run(*data[:-count], **{name: data[n] for name, n in given}, **more)


@contextmanager
def tf32(*, is_allowed: bool) -> Iterator[None]:
    was_allowed = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = is_allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = was_allowed


def call_by_name(function: Callable[..., Any], offered: Json) -> Any:
    """Call `function` with those of the offered values that it has a parameter for."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return function(**offered)
    return function(**{name: value for name, value in offered.items() if name in parameters})


def outside_tolerance(got: torch.Tensor, want: torch.Tensor, tolerance: Json) -> torch.Tensor:
    """Mark each element that is too far from the reference's, or is NaN."""
    # PyTorch subtracts nothing from fp8.
    got = got.float() if got.element_size() == 1 else got
    rows = want if want.dim() > 1 else want[None]
    row_rms = torch.linalg.vector_norm(rows, dim=-1, keepdim=True) / rows.shape[-1] ** 0.5
    errors = (got - rows).abs_()
    if "norm" in tolerance:
        # A gradient's small rows are what is left of larger terms, and keep their rounding.
        rms = row_rms.square().mean().sqrt()
        row_rms = row_rms.clamp(min=rms)
        # A slight scale shows only in the whole tensor.
        mean_square = torch.linalg.vector_norm(errors, dim=-1).square().mean() / rows.shape[-1]
        if mean_square.sqrt() > tolerance["norm"] * rms:
            return torch.le(errors, tolerance["norm"] * rms).logical_not_().view(want.shape)
    allowed = torch.add(row_rms * tolerance["absolute"], rows.abs(), alpha=tolerance["relative"])
    return ~(errors <= allowed).view(want.shape)
