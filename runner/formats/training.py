"""A contract's forward and backward together. `docs/training.md` has more.

A call's data starts with a fresh gradient for each output. Its outputs end with the gradient of
each input that has one. So it is checked and timed as any contract's call is.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from runner.candidate.loading import import_file
from runner.edge_cases.listing import CALL_IN_BETWEEN, UPDATED_WEIGHTS, trained_weights
from runner.formats.contract import ContractOracle, call_by_name
from runner.options import own_dtype
from runner.result import Verdict
from runner.spec import GRADIENT_DEVIATION, TRAINING_FILE, Case, Entry, Json, Problem, shape_of

# Among what `setup` is offered, this tells a candidate which tensors have gradients.
BACKWARD = "backward signature"
# And this, which weights `setup` is to see as they were before an optimizer's step.
STALE = "stale weights"
# How PyTorch says that code cannot run under autograd.
AUTOGRAD_REFUSALS = re.compile(
    r"derivative for .* is not implemented|no autograd formula|must implement (either )?the "
    r"backward|support automatic differentiation|[Tt]ensors? that requires? grad"
    r"|modified by an inplace operation|(being|been) modified inplace|Inference tensors cannot"
    r"|checkpoint is incompatible with \.grad"
)


class TrainingReference:
    """Stands for `reference.py`, under the signature of the training pass."""

    def __init__(self, definition: Json, forward: ModuleType, own: ModuleType | None) -> None:
        """`own` is the contract's `training.py`."""
        self._definition, self._training = definition, definition["training"]
        self._forward = forward
        self._gradients = getattr(own, "gradients", None)
        if hasattr(forward, "static_inputs"):
            self.static_inputs = forward.static_inputs

    def inputs(self, **offered: Any) -> Json:
        drawn: Json = call_by_name(self._forward.inputs, offered)
        for name in self._output_gradients:
            spec = self._definition["inputs"][name]
            shape = shape_of(spec, offered)
            dtype = getattr(torch, own) if (own := own_dtype(spec, offered)) else offered["dtype"]
            gradient = torch.empty(shape, dtype=dtype, device=offered["device"])
            # A loss is scaled by a positive number, and one near 0 would hide its gradients.
            drawn[name] = (
                gradient.normal_(std=GRADIENT_DEVIATION) if shape else gradient.uniform_(0.5, 2)
            )
        return drawn

    def reference(self, **inputs: Any) -> tuple[torch.Tensor, ...]:
        if self._gradients:
            return tuple(call_by_name(self._gradients, inputs))
        given = [inputs.pop(name) for name in self._output_gradients]
        leaves = {
            n: inputs[n].detach().float().requires_grad_() for n in self._training["gradients"]
        }
        outputs = _as_tuple(self._forward.reference(**inputs | leaves))
        differentiable = [outputs[position] for position in self._training["differentiable"]]
        gradients = torch.autograd.grad(differentiable, [*leaves.values()], given)
        return *(one.detach() for one in outputs), *gradients

    @property
    def _output_gradients(self) -> list[str]:
        return [*self._definition["inputs"]][: len(self._training["differentiable"])]


class TrainingOracle(ContractOracle):
    def __init__(self, problem: Problem, folder: Path, device: torch.device) -> None:
        super().__init__(problem, folder, device)
        self.module = reference_for(problem, folder, self.module)

    def _generate_static(self, case: Case) -> Json:
        return super()._generate_static(case) | backward_values(self.problem)

    @classmethod
    def bind(
        cls, module: Any, reload: Callable[[], Any], entry: Entry, statics: list[Json]
    ) -> list[Callable[[Any], Any]]:
        offered = [{n: one[n] for n in one if n not in (BACKWARD, STALE)} for one in statics]
        with _before_a_step([one[name] for one in statics for name in one[STALE]]):
            kernels = super().bind(module, reload, entry, offered)
        return [partial(forward_and_backward, one, **statics[0][BACKWARD]) for one in kernels]


def reference_for(problem: Problem, folder: Path, forward: ModuleType) -> Any:
    """Return what draws and answers the calls of a contract's problem, in its pass."""
    if problem.pass_name == "forward":
        return forward
    assert problem.definition is not None
    path = folder / TRAINING_FILE
    own = import_file("contract_training", path) if path.exists() else None
    return TrainingReference(problem.definition, forward, own)


def backward_values(problem: Problem, edge_name: str = "") -> Json:
    """Return what a candidate must know of the training pass. A forward one needs nothing."""
    if problem.pass_name == "forward":
        return {}
    assert problem.definition is not None
    training, specs = problem.definition["training"], problem.definition["inputs"]
    arguments = [*specs][len(training["differentiable"]) :]
    wanted = {name: arguments.index(name) for name in training["gradients"]}
    weights = trained_weights(problem)
    activations = [n for name, n in wanted.items() if name not in weights]
    signature = {
        "differentiable": training["differentiable"],
        "output_count": len(problem.definition["outputs"]) - len(wanted),
        "wanted": wanted,
        "overwritten": [n for name, n in wanted.items() if specs[name].get("overwritten")],
        "halved_in_between": activations if edge_name == CALL_IN_BETWEEN else [],
    }
    return {BACKWARD: signature, STALE: weights if edge_name == UPDATED_WEIGHTS else []}


@contextmanager
def _before_a_step(weights: list[torch.Tensor]) -> Iterator[None]:
    """Give the weights other values for a while, in the same memory."""
    kept = [weight.clone() for weight in weights]
    for weight in weights:
        weight.mul_(0.5)
    yield
    for weight, values in zip(weights, kept, strict=True):
        weight.copy_(values)


def forward_and_backward(
    forward: Callable[[Any], Any],
    data: Sequence[Any],
    differentiable: list[int],
    output_count: int,
    wanted: dict[str, int],
    overwritten: list[int],
    halved_in_between: list[int],
) -> tuple[Any, ...]:
    """Make one call, in the candidate. The numbers are positions among outputs and arguments.

    With `halved_in_between`, a second forward on other values comes before the backward.
    """
    given, arguments = data[: len(differentiable)], [*data[len(differentiable) :]]
    leaves = [arguments[position].detach().requires_grad_() for position in wanted.values()]
    for position, leaf in zip(wanted.values(), leaves, strict=True):
        arguments[position] = _as_activation(leaf) if position in overwritten else leaf
    others = {position: arguments[position] * 0.5 for position in halved_in_between}
    with _excusing_autograd_refusals():
        outputs = _as_tuple(forward(arguments))
        if others:
            forward([others.get(position, one) for position, one in enumerate(arguments)])
        if len(outputs) != output_count or not all(
            torch.is_tensor(outputs[position]) and outputs[position].shape == gradient.shape
            for position, gradient in zip(differentiable, given, strict=True)
        ):
            # The judge says what is wrong with them.
            return *outputs, *(leaf.detach() for leaf in leaves)
        ends = [outputs[position] for position in differentiable]
        for end in ends:
            if not end.requires_grad or any(_is_unrecorded(end, arguments[n]) for n in overwritten):
                raise _no_backward("its output is cut off from autograd")
        # A model's backward wakes autograd's thread once, and not once for each operation.
        with torch.autograd.set_multithreading_enabled(False):
            gradients = torch.autograd.grad(ends, leaves, given, allow_unused=True)
    for name, gradient in zip(wanted, gradients, strict=True):
        if gradient is None:
            raise _no_backward(f"no gradient reaches {name}")
    return *(one.detach() if torch.is_tensor(one) else one for one in outputs), *gradients


class _Activation(torch.autograd.Function):
    """Gives a leaf's memory as a model's activation, which autograd lets a kernel overwrite."""

    @staticmethod
    def forward(context: Any, leaf: torch.Tensor) -> torch.Tensor:
        # Left alone, a gradient that never comes would be taken for zeros.
        context.set_materialize_grads(False)
        return leaf.detach()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor | None) -> torch.Tensor | None:
        return gradient


_as_activation: Callable[[torch.Tensor], torch.Tensor] = _Activation.apply


def _is_unrecorded(output: torch.Tensor, activation: torch.Tensor) -> bool:
    """Say whether a kernel wrote its output over an input, and told autograd nothing."""
    address = output.untyped_storage().data_ptr()
    if not output.numel() or address != activation.untyped_storage().data_ptr():
        return False
    node: Any = output.grad_fn
    # Views have one input each, and no backward of the kernel's own.
    while node and len(node.next_functions) == 1 and not isinstance(node, BackwardCFunction):
        if "CppNode" in node.name():
            return False
        node = node.next_functions[0][0]
    is_untouched = activation.grad_fn is node
    return is_untouched and node.name() == f"{_Activation.__name__}Backward"


@contextmanager
def _excusing_autograd_refusals() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, BufferError) as error:
        if isinstance(error, NotImplementedError) or AUTOGRAD_REFUSALS.search(str(error)):
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise _no_backward(cause.rstrip(".")) from None
        raise


def _no_backward(cause: str) -> Verdict:
    return Verdict("unsupported", f"It has no backward: {cause}.")


def _as_tuple(output: Any) -> tuple[Any, ...]:
    return tuple(output) if isinstance(output, list | tuple) else (output,)
