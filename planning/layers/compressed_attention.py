"""Describes DeepSeek-V4's attention over a compressed cache, and its several residual streams."""

from dataclasses import dataclass

from planning.layers.attention import add_on_cache, hold_pages
from planning.layers.latent_attention import INDEX_KEYS, add_selection
from planning.steps import Step

# At this ratio, the spans of the compressed entries overlap, and an indexer picks among them.
INDEXED_RATIO = 4


@dataclass(frozen=True)
class CompressedAttention:
    """A token sees a window, and one entry for each `ratio` tokens before it, unless that is 0."""

    heads: int
    head_dim: int
    q_rank: int
    output_groups: int
    output_rank: int
    window: int
    ratio: int
    index_heads: int
    index_dim: int
    selected: int

    def add_to(self, step: Step) -> None:
        hidden, serving = step.model.hidden, step.serving
        heads = step.split(self.heads, "attention heads")
        groups = step.split(self.output_groups, "groups of attention heads")
        latents = self.q_rank + self.head_dim
        step.linear("Latent projection", hidden, latents, ["attn.wq_a", "attn.wkv"])
        step.norm("Query latent norm", self.q_rank)
        step.linear("Query projection", self.q_rank, heads * self.head_dim, ["attn.wq_b"])
        step.norm("Query norm", self.head_dim, heads, has_weight=False)
        step.norm("Key-value latent norm", self.head_dim)
        sizes = {"tokens": serving.tokens, "q_heads": heads, "head_dim": self.head_dim}
        step.add("Rotary embedding and cache write", "partial_rotation_and_write", sizes)
        hold_pages(step, self.head_dim, self.window)
        entries = serving.context // self.ratio if self.ratio else 0
        step.hold_cache(serving.batch * entries * self.head_dim, step.cache_format)
        if self.ratio:
            self._add_compressor(step, "Compressor", self.head_dim)
        if self.ratio == INDEXED_RATIO:
            self._add_indexer(step, entries)
            entries = min(entries, self.selected)
        seen = min(serving.context, self.window) + entries
        cached = serving.batch * seen * self.head_dim if serving.phase == "decode" else 0
        step.hold(heads)
        add_on_cache(step, "Attention", "compressed_attention", sizes | {"seen": seen}, cached)
        inputs, outputs = (
            self.heads * self.head_dim // self.output_groups,
            groups * self.output_rank,
        )
        step.leave_out("That each group of heads has its own input in the grouped output")
        step.linear("Grouped output", inputs, outputs, ["attn.wo_a"])
        step.linear("Attention output", outputs, hidden, ["attn.wo_b"])
        step.all_reduces += 1

    def _add_compressor(self, step: Step, role: str, head_dim: int) -> None:
        width = head_dim * (2 if self.ratio == INDEXED_RATIO else 1)
        step.linear(f"{role}: projection", step.model.hidden, 2 * width)
        sizes = {"tokens": step.serving.tokens, "ratio": self.ratio, "head_dim": head_dim}
        step.hold(self.ratio * width + head_dim)
        step.add(f"{role}: pooling and norm", "cache_compression", sizes)

    def _add_indexer(self, step: Step, entries: int) -> None:
        heads, head_dim = self.index_heads, self.index_dim
        self._add_compressor(step, "Index compressor", head_dim)
        step.linear("Index queries", self.q_rank, heads * head_dim, ["attn.indexer.wq_b"])
        step.linear("Index weights", step.model.hidden, heads)
        add_selection(step, heads, head_dim, INDEX_KEYS, entries)


@dataclass(frozen=True)
class StreamMixing:
    """Mixes the residual streams into a block's input, and its output back into them."""

    streams: int
    # After the last layer, the streams are only summed.
    is_last: bool = False

    def add_to(self, step: Step) -> None:
        hidden, streams = step.model.hidden, self.streams
        weights = streams if self.is_last else streams * (2 + streams)
        role = "Sum of the streams" if self.is_last else "Mixing of the streams"
        step.linear(f"{role}: weights", streams * hidden, weights)
        step.hold(weights + (1 if self.is_last else 3))
        sizes = {"tokens": step.serving.tokens, "streams": streams, "hidden": hidden}
        step.add(role, "hyper_connection", sizes)
