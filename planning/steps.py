"""Lists the calls that one GPU makes for one step of a model.

Layers are fused as serving engines fuse them: one product for the queries, keys and values, one
for the gate and up projections, and each residual addition with the norm that follows it.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

from planning.calls import Call
from planning.configs import FULL_ATTENTION, SLIDING_ATTENTION, Architecture
from planning.parts import WeightPart
from runner.errors import InputError
from runner.spec import Json

Phase = Literal["decode", "prefill"]
PHASES: tuple[Phase, ...] = ("decode", "prefill")
DEFAULT_CONTEXT: dict[Phase, int] = {"decode": 2048, "prefill": 8192}
DEFAULT_PAGE_SIZE, DEFAULT_DTYPE = 16, "bf16"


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

    @property
    def tokens(self) -> int:
        return self.batch * (self.context if self.phase == "prefill" else 1)


class Step:
    """A call that each layer makes is listed once. `left_out` names the work between calls."""

    def __init__(self, model: Architecture, serving: Serving) -> None:
        self.model, self.serving = model, serving
        self.calls: list[Call] = []
        rows = {"tokens": serving.tokens, "hidden": model.hidden}
        self._add("First norm", "rms_norm", 1, rows)
        self._add_attention()
        self._add("Residual and norm", "residual_rms_norm", 2 * model.layers, rows)
        self._add_mlps()
        # Only each sequence's last token needs logits.
        batch, vocab = serving.batch, model.vocab
        self._add_linear(WeightPart.LM_HEAD, batch, model.hidden, math.ceil(vocab / serving.tp))
        # The sampler reads float32: in 16 bits, most of a vocabulary would round to a few values.
        logits = {"tokens": batch, "scores": vocab}
        self.calls.append(Call("Softmax of logits", "row_softmax", logits, "fp32", 1))
        self._add("Sampling", "top_p_draw", 1, {"tokens": batch, "vocab": vocab})

    @property
    def left_out(self) -> list[str]:
        model, serving = self.model, self.serving
        parts = {
            "The lookups of embeddings and rotary angles": True,
            "Writing keys and values to the cache": True,
            "Casting the logits to float32": serving.dtype != "fp32",
            "Copies and casts between operations, such as splitting the QKV projection": True,
            "Adding the projections' biases": model.has_biases,
            "Choosing each token's top experts, and any imbalance among experts": model.experts,
            f"{2 * model.layers + 1} all-reduces, and gathering the logits": serving.tp > 1,
            "The kernels' setup, and the engine's own scheduling": True,
        }
        return [part for part, applies in parts.items() if applies]

    def _add_attention(self) -> None:
        model, tokens, head_dim = self.model, self.serving.tokens, self.model.head_dim
        q_heads = self._shard(model.q_heads, "attention heads")
        # With more GPUs than key-value heads, each GPU keeps a copy of one.
        is_copied = self.serving.tp % model.kv_heads == 0
        kv_heads = 1 if is_copied else self._shard(model.kv_heads, "key-value heads")
        heads = {"q_heads": q_heads, "kv_heads": kv_heads, "head_dim": head_dim}
        self._add_linear(WeightPart.QKV, tokens, model.hidden, (q_heads + 2 * kv_heads) * head_dim)
        if model.has_head_norms:
            for role, count in (("Query norm", q_heads), ("Key norm", kv_heads)):
                rows = {"tokens": tokens * count, "hidden": head_dim}
                self._add(role, "rms_norm", model.layers, rows)
        partial = "" if model.rotates_whole_heads else "It turns only a part of each head."
        rotated = {"tokens": tokens, **heads}
        self._add("Rotary embedding", "rotary_embedding", model.layers, rotated, partial)
        for kind, count in model.attention_layers.items():
            self._add_attention_of_kind(kind, count, heads)
        self._add_linear(WeightPart.ATTENTION_OUTPUT, tokens, q_heads * head_dim, model.hidden)

    def _add_attention_of_kind(self, kind: str, count: int, heads: dict[str, int]) -> None:
        serving, cache = self.serving, self.model.cache_format
        window = self.model.window if kind == SLIDING_ATTENTION else None
        seen = min(serving.context, window or serving.context)
        reasons = [f"It reads a quantized cache: {cache}."] if cache else []
        if kind not in (FULL_ATTENTION, SLIDING_ATTENTION):
            reasons.append(f"It is {kind!r} in {count} layers.")
        if serving.phase == "prefill" and seen < serving.context:
            reasons.append(f"Its sliding window of {window:,} tokens is shorter than the prompt.")
        sizes = {"batch": serving.batch, "tokens": serving.context, **heads}
        if serving.phase == "decode":
            sizes = dict(batch=serving.batch, context=seen, **heads, page_size=serving.page_size)
        role = "Windowed attention" if window else "Attention"
        self._add(role, f"{serving.phase}_attention", count, sizes, " ".join(reasons), cache)

    def _add_mlps(self) -> None:
        model, tokens, hidden = self.model, self.serving.tokens, self.model.hidden
        is_silu = model.activation in ("silu", "swish")
        unknown = "" if is_silu else f"The activation is {model.activation!r}."
        if layers := model.formats[WeightPart.DOWN].total():
            width = self._shard(model.intermediate, "intermediate features")
            self._add_linear(WeightPart.GATE_AND_UP, tokens, hidden, 2 * width)
            sizes = {"tokens": tokens, "intermediate": width}
            self._add("Activation", "gated_silu", layers, sizes, unknown)
            self._add_linear(WeightPart.DOWN, tokens, width, hidden)
        if experts := model.experts:
            self._add_linear(WeightPart.ROUTER, tokens, hidden, experts.number)
            scores = {"tokens": tokens, "scores": experts.number}
            if layers := model.formats[WeightPart.ROUTER].total():
                self._add("Router softmax", "row_softmax", layers, scores)
            width = self._shard(experts.intermediate, "features of an expert")
            sizes = {"tokens": tokens, "hidden": hidden, "intermediate": width}
            sizes |= {"experts": experts.number, "top_k": experts.top_k}
            self._add_part(WeightPart.EXPERTS, "expert_mlp", sizes, unknown)

    def _add_linear(self, part: WeightPart, tokens: int, inputs: int, outputs: int) -> None:
        self._add_part(part, "linear", {"tokens": tokens, "inputs": inputs, "outputs": outputs})

    def _add_part(self, part: WeightPart, operation: str, sizes: Json, unknown: str = "") -> None:
        """Add a call for each format that the part's weights have in some layer."""
        counts = self.model.formats[part]
        for label, count in counts.items():
            where = f" in {count} of its {counts.total()} layers" if len(counts) > 1 else ""
            reason = f"It is quantized{where}: {label}. {unknown}".strip() if label else unknown
            self._add(part.value, operation, count, sizes, reason, label)

    def _add(
        self, role: str, operation: str, count: int, sizes: Json, unknown: str = "", label: str = ""
    ) -> None:
        self.calls.append(Call(role, operation, sizes, self.serving.dtype, count, unknown, label))

    def _shard(self, size: int, what: str) -> int:
        if size % (gpus := self.serving.tp):
            raise InputError(f"{size:,} {what} cannot be split evenly among {gpus} GPUs.")
        return size // gpus


def calls_of_both_phases(model: Architecture, serving: Serving) -> list[Call]:
    """Return those that can be timed. A context of one token fits in any sliding window."""
    steps = (Step(model, replace(serving, phase=phase, context=1)) for phase in PHASES)
    return [call for step in steps for call in step.calls if not call.unknown]
