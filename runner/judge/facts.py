"""What the judge knows about a case before it meets a kernel."""

import sys
from dataclasses import dataclass, field

import torch

from runner.spec import Case
from runner.tensors import ALIGNMENT_BYTES, MAX_SPREAD

# Outputs are given room for the widest dtype, since some checkers accept any.
WIDEST_ELEMENT_BYTES = 8
# Where none does, that room only lets a verdict name the wrong dtype.
MAX_WRONG_DTYPE_BYTES = 64 << 20


@dataclass(frozen=True)
class Writes:
    """What becomes of a case's inputs. All numbers are positions among tensors."""

    # Inputs that the problem allocates and does not fill.
    unfilled: frozenset[int] = frozenset()
    # Inputs that the problem's code writes to, and so gets a copy of.
    copied: frozenset[int] = frozenset()
    # Inputs that a kernel must leave as the reference leaves them.
    required: frozenset[int] = frozenset()
    # Inputs that stand for an output, with that output's position.
    outputs: dict[int, int] = field(default_factory=dict)
    # Whether the reference changes an object among its inputs, such as a cache's length.
    changes_objects: bool = False


@dataclass(frozen=True)
class CaseFacts:
    case: Case
    # Positions, among the data's tensors, of output buffers, and of all that a kernel may write.
    buffers: frozenset[int]
    writable: frozenset[int]
    # The reference's outputs, without their values.
    outputs: list[torch.Tensor]
    input_bytes: int
    narrowest_input_bytes: int
    inputs_extent_bytes: int
    rounding_error: float
    writes: Writes = field(default_factory=Writes)
    # Positions of the outputs that are drawn at random.
    random_outputs: frozenset[int] = frozenset()
    # Positions of the integer outputs whose low bits the problem's own checker overlooks.
    exact_outputs: frozenset[int] = frozenset()
    # Room for outputs that a kernel may return and the reference does not.
    spare_room_bytes: int = 0
    # An empty case has nothing to compute. It is checked, and its time means nothing.
    is_empty: bool = False
    has_exact_dtypes: bool = False

    @property
    def arena_bytes(self) -> int:
        return self.inputs_extent_bytes + self.output_room_bytes

    @property
    def output_room_bytes(self) -> int:
        spare_bytes = MAX_WRONG_DTYPE_BYTES if self.has_exact_dtypes else sys.maxsize
        room = (
            max(min(t.numel() * WIDEST_ELEMENT_BYTES, spare_bytes), MAX_SPREAD * t.nbytes)
            for t in self.outputs
        )
        padded = sum(size_bytes + ALIGNMENT_BYTES for size_bytes in room)
        return padded + self.spare_room_bytes + ALIGNMENT_BYTES
