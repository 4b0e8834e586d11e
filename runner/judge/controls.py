"""Learns a case's shape, and proves that its checker can tell right from wrong."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from runner.comparison import as_numbers, is_four_bit, same_bits
from runner.formats.base import Oracle
from runner.judge import checks
from runner.judge.answers import UNWRITTEN_MARK, CallAnswer
from runner.judge.distribution import draws_random_numbers, find_random_outputs
from runner.judge.draws import Draw
from runner.judge.facts import CaseFacts
from runner.judge.writes import WriteStudy
from runner.result import Verdict
from runner.spec import Case
from runner.tensors import NotPlainData, flatten, place, raw_bytes, rebuild

WIDE_SEED_OFFSETS = 1 << 30
ALLOCATORS = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)
# Fewer bytes than this may all equal the mark by chance.
TELLING_BYTES = 8
# A small output may be close to a control by chance, so a control must pass on this many draws.
CONTROL_DRAWS = 12
# A checker that lets an integer this large be off by one is treating it as a float.
LARGE_INTEGER = 1 << 12

# A control makes a wrong tensor from the right one for earlier inputs.
Control = Callable[[Draw, torch.Tensor], torch.Tensor]
CONTROLS: dict[str, Control] = {
    "zeros": lambda draw, earlier: _filled_like(earlier, 0),
    "a constant": lambda draw, earlier: _mean_like(earlier),
    "the answer to earlier inputs": lambda draw, earlier: earlier,
    "an unwritten output": lambda draw, earlier: _filled_like(earlier, draw.poison_byte(earlier)),
}


class _MarkAllocations(TorchFunctionMode):
    """Marks uninitialised tensors, to find the output buffers, which problems do not name."""

    def __init__(self) -> None:
        super().__init__()
        self._addresses: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        value = func(*args, **(kwargs or {}))
        if func in ALLOCATORS:
            raw_bytes(value).fill_(UNWRITTEN_MARK)
            self._addresses.add(value.data_ptr())
        return value

    def is_unfilled(self, tensor: torch.Tensor) -> bool:
        is_telling = tensor.nbytes >= TELLING_BYTES or tensor.data_ptr() in self._addresses
        return (
            is_telling and tensor.numel() > 0 and bool((raw_bytes(tensor) == UNWRITTEN_MARK).all())
        )


def choose_seed_range(oracle: Oracle, case: Case) -> None:
    """Widen the `seed` argument if some input comes from a generator that has no secret in it."""
    with _MarkAllocations():
        draws = [oracle.generate(case, seed_offset) for seed_offset in (0, 0, 1)]
    with suppress(NotPlainData):
        inputs = (flatten(data, is_input=True)[1] for data in draws)
        for first, again, other in zip(*inputs, strict=False):
            if same_bits(first, again) and not same_bits(first, other):
                oracle.seed_offsets = WIDE_SEED_OFFSETS


def study_case(oracle: Oracle, case: Case, *, with_controls: bool) -> CaseFacts:
    """Learn a case's facts. Raises a Verdict if no kernel can be judged by it."""
    try:
        draw = _first_draw(oracle, case)
    except NotPlainData as error:
        reason = f"The problem cannot be shared with a kernel: {error}."
        raise Verdict("unsupported", reason) from None
    facts = draw.facts = replace(draw.facts, random_outputs=find_random_outputs(draw))
    draw.check_reference()
    facts = replace(facts, exact_outputs=_integers_checked_as_floats(draw))
    if not with_controls or facts.is_empty:
        return facts
    has_empty_input = any(not tensor.numel() for tensor in draw.inputs)
    earlier = draw.answer
    del draw
    if accepted := _accepted_control(oracle, facts, earlier):
        # A sum of no elements has one answer, whatever the draw.
        if has_empty_input and not any(raw_bytes(tensor).any() for tensor in earlier.tensors):
            return replace(facts, is_empty=True)
        reason = f"The problem's check accepts {accepted}, so passing it proves nothing."
        raise Verdict("weak_workload", reason)
    return facts


def _first_draw(oracle: Oracle, case: Case) -> Draw:
    marks = _MarkAllocations()
    with marks:
        data = oracle.generate(case)
    inputs = flatten(data, is_input=True)[1]
    if any(tensor.device.type != oracle.device.type for tensor in inputs):
        raise Verdict("unsupported", f"The problem's inputs are not on {oracle.device.type}.")
    if any(t.requires_grad and not isinstance(t, torch.nn.Parameter) for t in inputs):
        raise NotPlainData("an input requires a gradient")
    unfilled = frozenset(i for i, tensor in enumerate(inputs) if marks.is_unfilled(tensor))
    study = WriteStudy(oracle, case, data, unfilled)
    real_inputs = [tensor for index, tensor in enumerate(inputs) if index not in unfilled]
    outputs = study.answer.tensors
    results = [*outputs, *(inputs[index] for index in study.writes.required)]
    output = study.answer.output
    has_gaps = any(part is None for part in (output if isinstance(output, tuple) else [output]))
    facts = CaseFacts(
        case=case,
        buffers=study.buffers,
        writable=study.writable | oracle.overwritten_inputs(),
        outputs=[torch.empty(t.shape, dtype=t.dtype, device="meta") for t in outputs],
        input_bytes=sum(min(t.nbytes, raw_bytes(t).numel()) for t in real_inputs),
        narrowest_input_bytes=min((t.element_size() for t in real_inputs), default=1),
        inputs_extent_bytes=place(inputs)[1],
        rounding_error=checks.rounding_error(real_inputs, outputs),
        writes=study.writes,
        spare_room_bytes=place([inputs[index] for index in study.writable])[1] if has_gaps else 0,
        is_empty=bool(results) and not any(tensor.numel() for tensor in results),
        has_exact_dtypes=oracle.problem.format == "contract",
    )
    return Draw(oracle, facts, data)


def _integers_checked_as_floats(draw: Draw) -> frozenset[int]:
    """Find the outputs in which a problem's checker overlooks the lowest bit of a large integer.

    No other integers are held to the reference's, since a checker may know several right answers.
    """
    skeleton, wanted = flatten(draw.expected)
    found = set()
    for position, want in enumerate(wanted if draw.oracle.has_own_checker else []):
        if want.dtype not in (torch.int32, torch.int64) or not want.numel():
            continue
        spoiled = want.flatten().clone()
        largest = spoiled.abs().argmax()
        if spoiled[largest].abs() >= LARGE_INTEGER:
            spoiled[largest] ^= 1
            tensors = [*wanted[:position], spoiled.view(want.shape), *wanted[position + 1 :]]
            if not draw.refusal(CallAnswer(rebuild(skeleton, tensors), draw.answer.inputs)):
                found.add(position)
    # A sample's neighbour may be as good a sample.
    return frozenset() if found and draws_random_numbers(draw) else frozenset(found)


def _accepted_control(oracle: Oracle, facts: CaseFacts, earlier: CallAnswer) -> str | None:
    """Describe a wrong call that passes on every draw, if there is one.

    A control that is exactly right for one part shows only that this part is a constant.
    """
    refused: set[str] = set()
    accepted: dict[str, None] = {}
    for _ in range(CONTROL_DRAWS):
        draw = Draw(oracle, facts, oracle.generate(facts.case))
        for name, make in _wrong_calls(draw, earlier).items():
            if name not in refused and (call := make()) is not None:
                if draw.refusal(call):
                    refused.add(name)
                else:
                    accepted[name] = None
        if accepted.keys() <= refused:
            return None
        earlier = draw.answer
    return next(name for name in accepted if name not in refused)


def _wrong_calls(draw: Draw, earlier: CallAnswer) -> dict[str, Callable[[], CallAnswer | None]]:
    """Return the controls by name: on all outputs, on each alone, and on each written input."""
    right, facts = draw.answer, draw.facts
    skeleton, wanted = flatten(right.output)
    positions = [k for k in range(len(wanted)) if k not in facts.random_outputs]

    def spoil(control: Control, chosen: Sequence[int], *, is_alone: bool) -> CallAnswer | None:
        tensors = list(wanted)
        for position in chosen:
            tensors[position] = control(draw, earlier.tensors[position])
        if is_alone and all(same_bits(tensors[k], wanted[k]) for k in chosen):
            return None
        # Numbers in the output are stale too, or a problem that returns only those looks weak.
        shape = skeleton if is_alone else flatten(earlier.output)[0]
        return CallAnswer(rebuild(shape, tensors), right.inputs)

    def skip_write(index: int) -> CallAnswer | None:
        if same_bits(draw.inputs[index], right.inputs[index]):
            return None
        inputs = list(right.inputs)
        inputs[index] = draw.inputs[index]
        return CallAnswer(right.output, inputs)

    calls: dict[str, Callable[[], CallAnswer | None]] = {}
    if len(earlier.tensors) != len(wanted):
        return calls
    is_output_all = not facts.random_outputs and not facts.writes.required
    output_names = draw.oracle.output_names(skeleton)
    for name, control in CONTROLS.items():
        if is_output_all:
            calls[name] = partial(spoil, control, positions, is_alone=False)
        for k in positions if len(wanted) > 1 or not is_output_all else []:
            calls[f"{name} for {output_names[k]}"] = partial(spoil, control, [k], is_alone=True)
    input_names = draw.oracle.input_names(draw.skeleton)
    for index in facts.writes.required - facts.writes.unfilled:
        calls[f"a kernel that never writes to {input_names[index]}"] = partial(skip_write, index)
    return calls


def _filled_like(tensor: torch.Tensor, byte: int) -> torch.Tensor:
    filled = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    raw_bytes(filled).fill_(byte)
    return filled


def _mean_like(tensor: torch.Tensor) -> torch.Tensor:
    if is_four_bit(tensor) or not tensor.numel():
        return _filled_like(tensor, 0)
    values = as_numbers(tensor).nan_to_num(0, 0, 0)
    # Measured from the first value, so that the mean of a constant is exactly that constant.
    mean = values[0] + (values - values[0]).mean()
    return mean.expand(tensor.shape).to(tensor.dtype).contiguous()
