"""Lists the calls that one GPU makes for one step of a model, and the memory that it holds.

The kinds of layer in `planning.layers` add their calls here. They are fused and split among GPUs
as vLLM does it.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol, TypedDict

from planning.calls import Call
from planning.number_formats import FP8_BLOCK, FP8_SCHEMES, PLAIN, USUAL_GROUP, Format
from planning.quantization import LM_HEAD, Quantization
from runner.dtypes import element_bytes
from runner.errors import InputError
from runner.spec import Json

Phase = Literal["decode", "prefill"]
PHASES: tuple[Phase, ...] = ("decode", "prefill")
DEFAULT_CONTEXT: dict[Phase, int] = {"decode": 2048, "prefill": 8192}
DEFAULT_PAGE_SIZE, DEFAULT_DTYPE = 16, "bf16"
CACHE_FORMATS = {"same": PLAIN, "fp8": Format("fp8", 8, "tensor")}
MAX_CONTEXT, MAX_ROWS = 2**24, 500


@dataclass(frozen=True)
class Serving:
    """How a model is run. In prefill, `context` is the length of each prompt."""

    phase: Phase = "decode"
    batch: int = 1
    context: int = DEFAULT_CONTEXT["decode"]
    tp: int = 1
    page_size: int = DEFAULT_PAGE_SIZE
    dtype: str = DEFAULT_DTYPE
    # The GPUs among which the experts are divided.
    ep: int = 1
    # One of `CACHE_FORMATS`, or else the config decides.
    cache: str = ""

    @property
    def tokens(self) -> int:
        return self.batch * (self.context if self.phase == "prefill" else 1)


class SplitError(InputError):
    """The model does not fit the number of GPUs in `field`, which is `tp` or `ep`."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Block(Protocol):
    """A part of a layer, such as its attention."""

    def add_to(self, step: "Step") -> None: ...


@dataclass(frozen=True)
class Architecture:
    name: str
    # None where the config states none.
    dtype: str | None
    hidden: int
    vocab: int
    has_tied_embeddings: bool
    # Each layer ends with the norm that the next one, or the LM head, starts with.
    blocks_by_layer: Sequence[Sequence[Block]]
    quantization: Quantization

    @property
    def layers(self) -> int:
        return len(self.blocks_by_layer)


class Memory(TypedDict):
    """What one GPU holds. Bytes are null where a number format's size is not known."""

    parameters: int
    weightsBytes: int | None
    cacheBytes: int | None


class Step:
    """A call that many layers make is listed once. `left_out` names the work between calls."""

    def __init__(self, model: Architecture, serving: Serving) -> None:
        self.model, self.serving = model, serving
        self.cache_format = CACHE_FORMATS.get(serving.cache, model.quantization.cache)
        self.all_reduces, self.has_experts = 1, False
        self._weights: Counter[Format] = Counter()
        self._cache: Counter[Format] = Counter()
        self._notes = {"The lookups of embeddings and rotary angles": None}
        self._rows: dict[str, Call] = {}
        # A role that a later layer brings goes after the one that it follows there.
        self._roles: list[str] = []
        self._next_place, self._layer = 0, ""

        self.norm("First norm", model.hidden)
        for number, blocks in enumerate(model.blocks_by_layer):
            self._layer = f"layers.{number}."
            for block in blocks:
                block.add_to(self)
        self._next_place, self._layer = len(self._roles), ""
        self._add_head()
        if serving.ep > 1 and not self.has_experts:
            raise SplitError("ep", "The model has no experts to divide among GPUs.")
        self.calls = sorted(self._rows.values(), key=lambda call: self._roles.index(call.role))

    @property
    def left_out(self) -> list[str]:
        parts = {
            "Casting the logits to float32": self.serving.dtype != "fp32",
            "Copies and casts between operations, such as splitting the QKV projection": True,
            f"{self.all_reduces} all-reduces, and gathering the logits": self.serving.tp > 1,
            "The kernels' setup, and the engine's own scheduling": True,
        }
        return [*self._notes, *(part for part, applies in parts.items() if applies)]

    @property
    def memory(self) -> Memory:
        return {
            "parameters": self._weights.total(),
            "weightsBytes": self._held_bytes(self._weights),
            "cacheBytes": self._held_bytes(self._cache),
        }

    def add(
        self,
        role: str,
        operation: str,
        sizes: Json,
        *,
        unknown: str = "",
        format: Format = PLAIN,
        weights: float = 0,
        cached: int = 0,
        dtype: str = "",
    ) -> None:
        """Add one call, which reads so many `weights` and `cached` values, in this `format`."""
        if empty := next((name for name, size in sizes.items() if size == 0), None):
            raise InputError(f"The config leaves no {empty} for this part: {role}.")
        dtype = dtype or self.serving.dtype
        read = self._bytes(weights, format), self._bytes(cached, format)
        call = Call(role, operation, sizes, dtype, 1, unknown, format.label, *read)
        if role not in self._roles:
            self._roles.insert(self._next_place, role)
        self._next_place = self._roles.index(role) + 1
        same = self._rows.get(key := repr(call))
        self._rows[key] = replace(call, calls_per_step=same.calls_per_step + 1) if same else call
        if len(self._rows) > MAX_ROWS:
            raise InputError(f"The model's layers make more than {MAX_ROWS} different calls.")

    def norm(self, role: str, width: int, heads: int = 1, *, has_weight: bool = True) -> None:
        sizes = {"tokens": self.serving.tokens * heads, "hidden": width}
        self.add(role, "rms_norm", sizes, weights=self.hold(width * has_weight))

    def linear(
        self,
        role: str,
        inputs: int,
        outputs: int,
        modules: Sequence[str] = (),
        *,
        has_bias: bool = False,
    ) -> None:
        """`modules` are its parts' names in checkpoints. Without any, it is never quantized."""
        format = self.format_of(modules)
        self.hold(inputs * outputs, format)
        if has_bias:
            self.hold(outputs)
            self.leave_out("Adding the projections' biases")
        self.product(role, self.serving.tokens, inputs, outputs, format)

    def product(self, role: str, tokens: int, inputs: int, outputs: int, format: Format) -> None:
        sizes: Json = {"tokens": tokens, "inputs": inputs, "outputs": outputs}
        operation, unknown, group = "linear", "", 1
        if format.scheme in FP8_SCHEMES:
            rows: Json = {"tokens": tokens, "hidden": inputs}
            rows |= {} if format.scheme == "token" else {"scales": format.scheme}
            self.add(f"{role}: input to FP8", "fp8_quantization", rows)
            operation = "linear_fp8"
            sizes |= {"scales": "token"} if format.scheme == "token" else {}
        if format.scheme == "block":
            operation, group = "linear_fp8_block", FP8_BLOCK
        elif format.scheme == "int4":
            operation, group = "linear_int4", format.group or inputs
            sizes |= {} if group == USUAL_GROUP else {"group": group}
            if format.has_zero_points:
                self.leave_out("Subtracting the zero points of 4-bit weights")
        elif format.scheme in ("mxfp4", "other"):
            unknown = f"It is quantized: {format.label}."
        if inputs % group:
            unknown = f"Its {inputs:,} inputs are no multiple of the {group} that share a scale."
        self.add(role, operation, sizes, unknown=unknown, format=format, weights=inputs * outputs)

    def format_of(self, modules: Sequence[str], experts: int = 1) -> Format:
        return self.model.quantization.format_of([self._layer + one for one in modules], experts)

    def hold(self, weights: int, format: Format = PLAIN) -> int:
        self._weights[format] += weights
        return weights

    def hold_cache(self, values: int, format: Format) -> int:
        self._cache[format] += values
        return values

    def leave_out(self, work: str) -> None:
        self._notes[work] = None

    def split(self, size: int, what: str) -> int:
        if size % (gpus := self.serving.tp):
            raise SplitError("tp", f"{size:,} {what} cannot be split evenly among {gpus} GPUs.")
        return size // gpus

    def split_or_copy(self, size: int, what: str) -> int:
        """With more GPUs than there are of these, each GPU keeps a copy of one."""
        return 1 if size and self.serving.tp % size == 0 else self.split(size, what)

    def _add_head(self) -> None:
        """Only each sequence's last token needs logits."""
        model, batch = self.model, self.serving.batch
        rows, format = math.ceil(model.vocab / self.serving.tp), self.format_of([LM_HEAD])
        self.hold(rows * model.hidden, format)
        if not model.has_tied_embeddings:
            self.hold(rows * model.hidden)
        self.product("LM head", batch, model.hidden, rows, format)
        # The sampler reads float32: in 16 bits, most of a vocabulary would round to a few values.
        logits = {"tokens": batch, "scores": model.vocab}
        self.add("Softmax of logits", "row_softmax", logits, dtype="fp32")
        self.add("Sampling", "top_p_draw", {"tokens": batch, "vocab": model.vocab})

    def _bytes(self, values: float, format: Format) -> int:
        each = element_bytes(self.serving.dtype) if format == PLAIN else (format.bits or 0) / 8
        return int(values * each)

    def _held_bytes(self, values: Counter[Format]) -> int | None:
        if any(format != PLAIN and not format.bits for format in values):
            return None
        return sum(self._bytes(count, format) for format, count in values.items())


def calls_of_both_phases(model: Architecture, serving: Serving) -> list[Call]:
    """Return those that can be timed, of contexts within any window and beyond it."""
    ways = (replace(serving, phase=p, context=c) for p in PHASES for c in (1, MAX_CONTEXT))
    return [call for way in ways for call in Step(model, way).calls if not call.unknown]
