"""Calls a kernel in its own process, on inputs of any layout and size, and times nothing."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch

from runner.backends.base import Arena, Backend
from runner.edge_cases.report import CHANGED_INPUT
from runner.expressions import evaluate
from runner.formats.contract import TORCH_DTYPES, conditional_values, dtype_of
from runner.formats.training import backward_values
from runner.job import JobKernel
from runner.judge.remote import RemoteCandidate, refuse_reply
from runner.judge.session import is_fit
from runner.judge.staging import parse_slots
from runner.result import Verdict
from runner.spec import Json, Problem, shape_of
from runner.tensors import ALIGNMENT_BYTES, MAX_SPREAD, ArenaSlot, flatten, raw_bytes

# A process keeps every arena that it was shown, so the first serves all but the largest calls.
MIN_ARENA_BYTES = 256 << 20
# Larger outputs are judged where they lie.
MAX_COPIED_BYTES = 1 << 30


class RemoteCaller:
    def __init__(
        self, remote: RemoteCandidate, backend: Backend, problem: Problem, kernel: JobKernel
    ) -> None:
        assert problem.definition is not None
        self._remote, self._backend = remote, backend
        self._problem, self._definition, self._kernel = problem, problem.definition, kernel
        self._arena: Arena | None = None
        self._static: dict[str, ArenaSlot] = {}
        self._request("load", entry=asdict(kernel.entry), format_name=problem.oracle_name)

    def takes(self, case: Json) -> bool:
        return bool(evaluate(self._kernel.condition or "1", case))

    def set_up(self, case: Json, inputs: Json, edge_name: str) -> None:
        if not self.takes(case):
            reason = f"The adapter takes only cases where {self._kernel.condition}."
            raise Verdict("runtime_error", reason)
        self._request("put_away")
        specs = self._definition["inputs"]
        static = {name: inputs[name] for name in inputs if specs[name].get("static")}
        self._open_arena(self._needed_bytes(case, inputs))
        self._static = self._stage(static, {}, 0)
        # A tensor that shares its name with an axis must still come in the order of the slots.
        axes = {name: value for name, value in case.items() if name not in static}
        offered = axes | {"dtype": TORCH_DTYPES[case["dtype"]]} | static
        offered |= backward_values(self._problem, edge_name)
        skeleton, _ = flatten(offered | conditional_values(self._definition, case))
        slots = [vars(slot) for slot in self._static.values()]
        self._request("set_up", copies=[{"skeleton": skeleton, "slots": slots}])

    def call(self, inputs: Json, repeated: Json | None = None) -> Sequence[torch.Tensor]:
        changing = {name: one for name, one in inputs.items() if name not in self._static}
        slots = self._static | self._stage(changing, repeated or {}, _end_of(self._static))
        in_order = [vars(slots[name]) for name in inputs if name in slots]
        data = tuple(map(inputs.get, self._definition["inputs"]))
        described = {"skeleton": flatten(data)[0], "slots": in_order, "copy": 0}
        self._request("prepare", calls=[described], free_offset_bytes=_end_of(slots))
        outputs = self._outputs(self._request("call", hold_ns=0))
        self._request("report")
        if (code := self._request("pending_error").get("code")) != 0:
            reason = (
                f"It returned with CUDA error {code!r:.10} unchecked, which the next launch raises."
            )
            raise Verdict("crashed", reason)
        for name, slot in slots.items():
            is_kept = not (self._definition["inputs"][name].get("overwritten") or repeated)
            if is_kept and not torch.equal(self._bytes_of(slot), raw_bytes(inputs[name])):
                raise Verdict("incorrect_numerical", f"{CHANGED_INPUT} {name}.")
        return outputs

    def is_fit(self) -> bool:
        return is_fit(self._remote)

    def close(self) -> None:
        self._remote.kill()
        self._remote.wait_until_gone()
        self._release_arena()

    def _needed_bytes(self, case: Json, inputs: Json) -> int:
        """Count each input at the case's size too, since its rows may be repeated to that."""

        def size_bytes(spec: Json, element_bytes: int) -> int:
            return element_bytes * math.prod(shape_of(spec, case))

        sizes = [
            max(ArenaSlot.of(tensor).extent_bytes, size_bytes(spec, tensor.element_size()))
            for name, spec in self._definition["inputs"].items()
            if isinstance(tensor := inputs.get(name), torch.Tensor)
        ]
        for spec in self._definition["outputs"].values():
            own = size_bytes(spec, dtype_of(spec, case).itemsize)
            sizes.append(own if own > MAX_COPIED_BYTES else 4 * MAX_SPREAD * own)
        return sum(sizes) + ALIGNMENT_BYTES * (len(sizes) + 1)

    def _stage(self, values: Json, repeated: Json, offset_bytes: int) -> dict[str, ArenaSlot]:
        slots = {}
        for name, tensor in values.items():
            if isinstance(tensor, torch.Tensor):
                repeats = repeated.get(name, 1)
                if repeats > 1:
                    tensor = tensor.contiguous()
                shape = [repeats * size for size in tensor.shape[:1]] + [*tensor.shape[1:]]
                slot = ArenaSlot(offset_bytes, str(tensor.dtype), shape, list(tensor.stride()))
                if slot.extent_bytes:
                    self._bytes_of(slot).view(repeats, -1).copy_(raw_bytes(tensor))
                slots[name], offset_bytes = slot, slot.next_offset_bytes
        self._backend.synchronize()
        return slots

    def _outputs(self, reply: Json) -> list[torch.Tensor]:
        assert self._arena is not None
        try:
            (described,) = reply["outputs"]
            slots = parse_slots(described)
        except (LookupError, TypeError, ValueError):
            refuse_reply("its description of the output is malformed")
        if len(slots) > len(self._definition["outputs"]) or any(
            slot.offset_bytes + slot.extent_bytes > self._arena.size_bytes for slot in slots
        ):
            raise Verdict("incorrect_shape", "The output is far larger than the signature's.")
        contents = [self._bytes_of(slot) for slot in slots]
        copies = [one if len(one) > MAX_COPIED_BYTES else one.clone() for one in contents]
        self._backend.synchronize()
        return [slot.tensor_over(copy) for slot, copy in zip(slots, copies, strict=True)]

    def _bytes_of(self, slot: ArenaSlot) -> torch.Tensor:
        assert self._arena is not None
        return self._backend.wrap(self._arena.address + slot.offset_bytes, slot.extent_bytes)

    def _open_arena(self, size_bytes: int) -> None:
        if self._arena and self._arena.size_bytes >= size_bytes:
            return
        self._release_arena()
        self._arena, fd = self._backend.create_arena(max(size_bytes, MIN_ARENA_BYTES))
        try:
            self._request("open_arena", fds=[fd], size_bytes=self._arena.size_bytes)
        finally:
            os.close(fd)

    def _release_arena(self) -> None:
        if self._arena:
            self._backend.synchronize()
            self._arena.release()
            self._arena = None

    def _request(self, action: str, **arguments: Any) -> Json:
        return self._remote.request(action, self._problem.timeout_s, **arguments)


def _end_of(slots: dict[str, ArenaSlot]) -> int:
    return max((slot.next_offset_bytes for slot in slots.values()), default=0)
