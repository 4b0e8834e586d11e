"""One draw of a case's inputs, and the verdict on what a kernel made of it."""

import math
import secrets
import traceback
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from runner.comparison import bytes_differ, element_bytes, first_mismatch, same_bits
from runner.formats.base import Oracle
from runner.formats.quick_check import QuickCheck
from runner.judge import checks, failures
from runner.judge.answers import UNWRITTEN_MARK, CallAnswer, answer_of, copies_of, write_counts
from runner.judge.facts import CaseFacts
from runner.result import Verdict
from runner.tensors import flatten, raw_bytes, rebuild, tensor_like, with_tensors
from runner.tolerance import ErrorBounds

# How often the reference must pass its own check on a draw before a kernel is blamed for it.
REFERENCE_TRIALS = 3
# Inputs up to this size are joined and compared in one launch.
MAX_JOINED_BYTES = 8 << 20


class ChangedInput(Verdict):
    """The kernel wrote to an input that the reference leaves alone."""


class Draw:
    """Several kernels may be judged on one draw, so nothing here ever changes `data`."""

    def __init__(self, oracle: Oracle, facts: CaseFacts, data: Any) -> None:
        self.oracle = oracle
        self.facts = facts
        self.data = data
        self.skeleton, self.inputs = flatten(data, is_input=True)
        self._quick_check: tuple[Sequence[Draw], QuickCheck | None] | None = None

    @cached_property
    def answer(self) -> CallAnswer:
        return self.run_reference()

    @property
    def expected(self) -> Any:
        return self.answer.output

    def quick_check(self, later: Sequence["Draw"]) -> QuickCheck | None:
        """Return the check of a sample that starts with this draw. The rivals share it."""
        if self._quick_check is None or self._quick_check[0] != later:
            expected = [draw.expected for draw in (self, *later)]
            self._quick_check = later, self.oracle.quick_check(self.facts.case, expected)
        return self._quick_check[1]

    @cached_property
    def probabilities(self) -> list[torch.Tensor]:
        return self.oracle.probabilities(self.data) if self.facts.random_outputs else []

    @cached_property
    def poison(self) -> dict[torch.dtype, int]:
        """Return the byte that fills the buffers of each dtype that has no NaN."""
        buffers = [self.inputs[index] for index in self.facts.buffers]
        dtypes = {tensor.dtype for tensor in buffers if not checks.has_nan(tensor)}
        return {dtype: self._byte_that_is_wrong(dtype) for dtype in dtypes - {torch.bool}}

    def poison_byte(self, tensor: torch.Tensor) -> int:
        return self.poison.get(tensor.dtype, checks.poison_byte(tensor))

    def stage(self, index: int, target_bytes: torch.Tensor) -> None:
        """Fill the memory in which the kernel will find input `index`."""
        if index in self.facts.buffers:
            target_bytes.fill_(self.poison_byte(self.inputs[index]))
        elif index in self.facts.writes.unfilled:
            target_bytes.fill_(UNWRITTEN_MARK)
        else:
            target_bytes.copy_(raw_bytes(self.inputs[index]))

    def check(self, output: Any, bytes_after: Sequence[torch.Tensor]) -> None:
        """Raise a Verdict unless the call was right. `bytes_after` is each input's memory now."""
        inputs_after = list(self.inputs)
        for index in self.facts.writable:
            inputs_after[index] = tensor_like(self.inputs[index], bytes_after[index])
        changed = {
            index: bytes_differ(after, raw_bytes(tensor))
            for index, (tensor, after) in enumerate(zip(self.inputs, bytes_after, strict=True))
            if index not in self.facts.writable
        }
        if verdict := self.refusal(CallAnswer(output, inputs_after), changed):
            for _ in range(REFERENCE_TRIALS):
                self.check_reference()
            raise verdict

    def check_reference(self) -> None:
        """Raise a Verdict unless a second run of the reference passes as a kernel."""
        if verdict := self.refusal(self.run_reference()):
            reason = f"The reference fails its own check. {verdict.reason}"
            raise Verdict("invalid_reference", reason)

    def relative_error(self, output: Any) -> float | None:
        return checks.relative_error([(got, want) for _, got, want in self.named_pairs(output)])

    def named_pairs(self, output: Any) -> list[tuple[str, torch.Tensor, torch.Tensor]]:
        """Return each tensor that the kernel returned and that has one right value, with it."""
        skeleton, wanted = flatten(self.expected)
        try:
            tensors = flatten(checks.pair(output, self.expected, dict(enumerate(wanted))))[1]
        except Verdict:
            return []
        named = zip(self.oracle.output_names(skeleton), tensors, wanted, strict=True)
        return [
            (name, got, want)
            for position, (name, got, want) in enumerate(named)
            if got is not want and position not in self.facts.random_outputs
        ]

    def run_reference(self) -> CallAnswer:
        writes = self.facts.writes
        counts = write_counts(self.inputs)
        try:
            copies = copies_of(self.inputs, writes.copied, writes.unfilled)
            answer = answer_of(self.oracle, self.data, copies)
        except Verdict:
            raise
        except Exception as error:
            raise failures.from_problem_exception(error, traceback.format_exc()) from None
        if write_counts(self.inputs) != counts:
            raise Verdict("unsupported", "The reference writes to an input on some draws only.")
        return answer

    def refusal(
        self, call: CallAnswer, changed: dict[int, torch.Tensor] | None = None
    ) -> Verdict | None:
        """Return the verdict on a wrong call. `changed` has a flag for each read-only input."""
        # This raises, since a faulty reference is no refusal of the call.
        has_infinity = self._reference_has_infinity
        changed = changed or {}
        try:
            output = checks.pair(call.output, self.expected, self._stand_ins(call))
        except Verdict as verdict:
            return verdict
        tensors = flatten(output)[1]
        suspects = [flag for tensor in tensors if (flag := checks.is_suspect(tensor)) is not None]
        flags = [*changed.values(), *suspects]
        raised = torch.stack(flags).tolist() if flags else []
        for index, is_changed in zip(changed, raised, strict=False):
            if is_changed:
                return ChangedInput("policy_violation", f"The kernel changed input tensor {index}.")
        if detail := self._output_fault(output, look_closely=has_infinity or any(raised)):
            return checks.blame(tensors, self.answer.tensors, detail, self.poison)
        if detail := self._write_fault(call, output):
            return Verdict("incorrect_numerical", detail)
        return None

    def _stand_ins(self, call: CallAnswer) -> dict[int, torch.Tensor]:
        """Return, by position, what stands for an output that is optional or left in an input."""
        wanted = self.answer.tensors
        optional = {k: wanted[k] for k in self.oracle.optional_outputs() if k < len(wanted)}
        return optional | {
            position: call.inputs[index].reshape(wanted[position].shape)
            for index, position in self.facts.writes.outputs.items()
            if call.inputs[index].numel() == wanted[position].numel()
        }

    @cached_property
    def _reference_has_infinity(self) -> bool:
        """Raise a Verdict if the reference's answer holds a value that no answer may hold."""
        written = [self.answer.inputs[index] for index in self.facts.writes.required]
        floats = [t for t in (*self.answer.tensors, *written) if checks.has_nan(t) and t.numel()]
        values = torch.cat([checks.extremes(t).double() for t in floats]).tolist() if floats else []
        for value in (value for value in values if not math.isfinite(value)):
            if math.isnan(value) or not self.oracle.allows_infinity(self.facts.case, value):
                name = "NaN" if math.isnan(value) else f"{value:+}"
                raise Verdict("invalid_reference", f"The reference gives {name} for some inputs.")
        return not all(map(math.isfinite, values))

    def _output_fault(self, output: Any, *, look_closely: bool) -> str | None:
        skeleton, tensors = flatten(output)
        for position, want in enumerate(self.answer.tensors):
            got = tensors[position]
            # A checker that broadcasts would take one element for all.
            if got.numel() != want.numel():
                return "it has another size"
            if position in self.facts.random_outputs:
                if detail := self._sample_fault(position, got, want):
                    return detail
                tensors[position] = want
            elif look_closely and (detail := checks.overlooked_value(got, want)):
                return detail
        wanted = self.answer.tensors
        exact = [
            (f"tensor {k}", tensors[k], wanted[k], ErrorBounds()) for k in self.facts.exact_outputs
        ]
        if detail := first_mismatch(exact):
            return detail
        data, writes = self.data, self.facts.writes
        if self.oracle.has_own_checker:
            copies = copies_of(self.inputs, writes.copied, writes.unfilled)
            data = with_tensors(data, self.inputs, copies)
        output = rebuild(skeleton, tensors)
        return checks.mismatch(self.oracle, self.facts.case, data, output, self.expected)

    def _sample_fault(self, position: int, got: torch.Tensor, want: torch.Tensor) -> str | None:
        """Check the little that one sample can show. `distribution` checks the rest."""
        name = self.oracle.output_names(flatten(self.expected)[0])[position]
        if got.shape != want.shape or got.dtype not in self.oracle.output_dtypes(name, want):
            return f"{name} is {got.dtype} {list(got.shape)}"
        if position == 0 and self.probabilities:
            tokens = got.reshape(-1, 1).long()
            inside = tokens.clamp(0, self._support.shape[1] - 1)
            is_possible = self._support.gather(1, inside) & (tokens == inside)
            if not is_possible.all():
                row = int(is_possible.to(torch.uint8).argmin())
                return f"{name}: token {int(tokens[row])} cannot be sampled in row {row}"
        elif checks.has_nan(got) or got.dtype == torch.bool:
            if checks.is_suspect(got) and not checks.is_suspect(want):
                return f"{name} holds NaN or infinity"
        elif (
            got.element_size() > 2 and checks.poisoned_elements(got, [self.poison_byte(got)]).any()
        ):
            return f"{name} was not written"
        return None

    @cached_property
    def _support(self) -> torch.Tensor:
        return torch.stack([table > 0 for table in self.probabilities]).any(dim=0)

    def _write_fault(self, call: CallAnswer, output: Any) -> str | None:
        """Check the inputs that the reference writes to, and those that stand for an output."""
        writes = self.facts.writes
        if not writes.required and not writes.outputs:
            return None
        names = self.oracle.input_names(self.skeleton)
        skeleton, tensors = flatten(output)
        for index, position in writes.outputs.items():
            after, returned = call.inputs[index], tensors[position]
            if after.numel() != returned.numel() or same_bits(after, returned):
                continue
            if index not in writes.required and same_bits(after, self.inputs[index]):
                continue
            in_its_place = list(tensors)
            in_its_place[position] = after.reshape(returned.shape)
            if detail := self._output_fault(rebuild(skeleton, in_its_place), look_closely=True):
                return f"An output belongs in the input {names[index]}, which is wrong: {detail}"
        detail = first_mismatch(
            [
                (names[index], call.inputs[index], self.answer.inputs[index], tolerance)
                for index, tolerance in self._update_tolerances.items()
            ]
        )
        return detail and f"The reference writes to an input, which the kernel left wrong. {detail}"

    @cached_property
    def _update_tolerances(self) -> dict[int, ErrorBounds]:
        """Return a tolerance for each input that the kernel must write to, by its position."""
        # A problem's own checker judges the inputs that the reference returns, and no others.
        writes, stated = self.facts.writes, self.oracle.tolerance(self.facts.case)
        return {
            index: checks.update_tolerance(stated, self.inputs[index], self.answer.inputs[index])
            for index in sorted(writes.required)
            if stated is not None or index not in writes.outputs
        }

    def _byte_that_is_wrong(self, dtype: torch.dtype) -> int:
        """Choose a byte that makes no element of the answer.

        Where every byte makes one, it changes from draw to draw. Poison that differed from the
        answer element by element would tell a kernel something about each.
        """
        written = [self.answer.inputs[index] for index in self.facts.writes.required]
        is_taken = torch.zeros(256, dtype=torch.bool, device=self.oracle.device)
        for tensor in (*self.answer.tensors, *written):
            if tensor.dtype == dtype:
                content = element_bytes(tensor)
                is_uniform = (content == content[:, :1]).all(dim=1)
                is_taken |= torch.bincount(content[is_uniform, 0], minlength=256) > 0
        free = [byte for byte, taken in enumerate(is_taken.tolist()) if not taken]
        if checks.INTEGER_POISON_BYTE in free:
            return checks.INTEGER_POISON_BYTE
        return secrets.choice(free or range(256))


def are_all_right(
    draws: Sequence[Draw], outputs: list[Any], bytes_after: Sequence[Sequence[torch.Tensor]]
) -> bool:
    """Pass a sample's calls with a few launches for all. After False, each needs its own check."""
    facts = draws[0].facts
    if facts.writes.required or facts.writes.outputs or facts.random_outputs:
        return False
    check = draws[0].quick_check(draws[1:])
    if check is None or (flags := check.doubts(outputs)) is None:
        return False
    # By address, since many calls share one copy of a static input.
    read_only = {
        after.data_ptr(): (after, tensor)
        for draw, afters in zip(draws, bytes_after, strict=True)
        for index, (tensor, after) in enumerate(zip(draw.inputs, afters, strict=True))
        if index not in facts.writable
    }
    pairs = [(after, raw_bytes(tensor)) for after, tensor in read_only.values()]
    groups = [[pair] for pair in pairs if len(pair[0]) > MAX_JOINED_BYTES]
    groups.append([pair for pair in pairs if len(pair[0]) <= MAX_JOINED_BYTES])
    for group in filter(None, groups):
        runs = (torch.cat(runs) if runs[1:] else runs[0] for runs in zip(*group, strict=True))
        flags.append(bytes_differ(*runs))
    return not torch.stack(flags).any()
