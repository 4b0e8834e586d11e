"""Describes attention whose query heads share keys and values in groups."""

import math
from dataclasses import dataclass
from typing import Literal

from planning.number_formats import PLAIN
from planning.steps import Block, Step
from runner.errors import InputError
from runner.spec import Json


@dataclass(frozen=True)
class Attention:
    q_heads: int
    kv_heads: int
    head_dim: int
    # 0 where values are as wide as keys.
    value_dim: int = 0
    # The part of each head that the rotary embedding turns.
    rotated: float = 1
    # A token sees the last `window` tokens, or those of its own `chunk`. 0 is all.
    window: int = 0
    chunk: int = 0
    # It picks the tokens that each one sees, at most `selected` of them.
    indexer: Block | None = None
    selected: int = 0
    has_sinks: bool = False
    caps_scores: bool = False
    has_qkv_bias: bool = False
    has_output_bias: bool = False
    # Queries and keys are normed head by head, with or without weights, or all heads together.
    norms: Literal["", "head", "weightless", "all"] = ""
    norms_values: bool = False
    # The queries' projection also gives a gate for each output.
    is_gated: bool = False
    # A projection of its own gives a gate for each head.
    gates_heads: bool = False
    # "k" takes the keys' projection for the values too. "" reads an earlier layer's cache.
    projects: Literal["kv", "k", ""] = "kv"
    module: str = "self_attn"
    # What checkpoints call the three projections, if they are one module.
    fused_name: str = ""

    def __post_init__(self) -> None:
        if not (self.head_dim and self.kv_heads) or self.q_heads % self.kv_heads:
            raise InputError(
                f"{self.q_heads} attention heads do not fit {self.kv_heads} key-value heads "
                f"of size {self.head_dim}."
            )

    def add_to(self, step: Step) -> None:
        hidden, head_dim = step.model.hidden, self.head_dim
        value_dim = self.value_dim or head_dim
        q_heads = step.split(self.q_heads, "attention heads")
        kv_heads = step.split_or_copy(self.kv_heads, "key-value heads")
        widths = {
            "q": q_heads * head_dim * (1 + self.is_gated),
            "k": kv_heads * head_dim,
            "v": kv_heads * value_dim,
        }
        letters = f"q{self.projects}"
        names = [self.fused_name] if self.fused_name else [f"{one}_proj" for one in letters]
        modules, outputs = (
            [f"{self.module}.{one}" for one in names],
            sum(map(widths.__getitem__, letters)),
        )
        step.linear("QKV projection", hidden, outputs, modules, has_bias=self.has_qkv_bias)
        self._add_norms(step, q_heads, kv_heads)
        heads = {"q_heads": q_heads, "kv_heads": kv_heads, "head_dim": head_dim}
        if self.rotated:
            partial = "" if self.rotated == 1 else "It turns only a part of each head."
            sizes = {"tokens": step.serving.tokens, **heads}
            step.add("Rotary embedding", "rotary_embedding", sizes, unknown=partial)
        if self.indexer:
            self.indexer.add_to(step)
        narrower = {} if value_dim == head_dim else {"value_dim": value_dim}
        per_token = widths["k"] + widths["v"]
        if self.projects:
            hold_pages(step, per_token, self.window or self.chunk)
            sizes = {"tokens": step.serving.tokens, "kv_heads": kv_heads, "head_dim": head_dim}
            sizes |= {"page_size": step.serving.page_size, **narrower}
            add_on_cache(step, "Cache write", "cache_write", sizes)
        self._add_scores(step, heads | narrower, per_token)
        if self.gates_heads:
            step.linear("Gates of the heads", hidden, q_heads, [f"{self.module}.g_proj"])
        if self.is_gated or self.gates_heads:
            step.leave_out("Multiplying by the sigmoid of a gate")
        output = [f"{self.module}.o_proj"]
        step.linear(
            "Attention output", q_heads * value_dim, hidden, output, has_bias=self.has_output_bias
        )
        step.all_reduces += 1

    def _add_norms(self, step: Step, q_heads: int, kv_heads: int) -> None:
        normed = {"Query norm": q_heads} | ({"Key norm": kv_heads} if self.projects else {})
        for role, heads in normed.items() if self.norms else ():
            if self.norms == "all":
                step.norm(role, heads * self.head_dim)
            else:
                step.norm(role, self.head_dim, heads, has_weight=self.norms == "head")
        if self.norms_values and self.projects:
            step.norm("Value norm", self.head_dim, kv_heads, has_weight=False)

    def _add_scores(self, step: Step, heads: Json, per_token: int) -> None:
        batch, context = step.serving.batch, step.serving.context
        # A window or a selection that holds the whole context changes nothing.
        limits = {"window": self.window, "selected": self.selected}
        options: Json = {name: limit for name, limit in limits.items() if 0 < limit < context}
        seen = min([context, *options.values()])
        if self.has_sinks:
            options["sinks"] = "learned"
            step.hold(heads["q_heads"])
        if self.caps_scores:
            options["scores"] = "capped"
        kinds = {"Windowed": self.window, "Chunked": self.chunk, "Sparse": self.selected}
        role = next((f"{kind} attention" for kind, size in kinds.items() if size), "Attention")
        chunk = self.chunk or context
        if step.serving.phase == "decode":
            context = (context - 1) % chunk + 1
            sizes = dict(batch=batch, context=context, **heads, page_size=step.serving.page_size)
            cached = batch * min(seen, context) * per_token
            add_on_cache(step, role, "decode_attention", sizes | options, cached)
            return
        # Each chunk is a sequence of its own.
        for count, tokens in ((context // chunk, chunk), (1, context % chunk)):
            if count and tokens:
                sizes = {"batch": batch * count, "tokens": tokens, **heads}
                step.add(role, "prefill_attention", sizes | options)


def hold_pages(step: Step, per_token: int, most_tokens: int = 0, page_size: int = 0) -> None:
    serving, page_size = step.serving, page_size or step.serving.page_size
    pages = math.ceil(min(serving.context, most_tokens or serving.context) / page_size)
    step.hold_cache(serving.batch * pages * page_size * per_token, step.cache_format)


def add_on_cache(step: Step, role: str, operation: str, sizes: Json, cached: int = 0) -> None:
    """Add a call that reads or writes the cache, in whichever format that has."""
    format = step.cache_format
    if format.scheme == "tensor":
        step.add(role, operation, sizes | {"cache": "fp8"}, format=format, cached=cached)
    else:
        unknown = "" if format == PLAIN else f"The cache is quantized: {format.label}."
        step.add(role, operation, sizes, unknown=unknown, format=format, cached=cached)
