"""Describes DeepSeek's latent attention, and the indexers that make attention sparse."""

from dataclasses import dataclass

from planning.layers.attention import add_on_cache, hold_pages
from planning.number_formats import PLAIN, Format
from planning.steps import Block, Step

# Its kernels read pages of at least this many tokens.
PAGE_SIZE = 64
# Each index key is in FP8, with a float32 scale.
INDEX_KEYS = Format("fp8", 8 + 32 / 128)


@dataclass(frozen=True)
class LatentAttention:
    heads: int
    # 0 where the queries are projected in one step.
    q_rank: int
    latent_dim: int
    # A query or key has `plain_dim` features without a rotary embedding, and `rope_dim` with it.
    plain_dim: int
    rope_dim: int
    value_dim: int
    has_bias: bool = False
    indexer: Block | None = None
    # How many tokens each one sees, or 0 for all.
    selected: int = 0

    def add_to(self, step: Step) -> None:
        hidden, heads = step.model.hidden, step.split(self.heads, "attention heads")
        # Every GPU computes the whole of both latents.
        down = ["self_attn.kv_a_proj_with_mqa", *(["self_attn.q_a_proj"] if self.q_rank else [])]
        latents = self.q_rank + self.latent_dim + self.rope_dim
        step.linear("Latent projection", hidden, latents, down, has_bias=self.has_bias)
        if self.q_rank:
            step.norm("Query latent norm", self.q_rank)
        up = ["self_attn.q_b_proj" if self.q_rank else "self_attn.q_proj"]
        step.linear(
            "Query projection", self.q_rank or hidden, heads * (self.plain_dim + self.rope_dim), up
        )
        step.norm("Key-value latent norm", self.latent_dim)
        turned = {
            "tokens": step.serving.tokens,
            "q_heads": heads,
            "kv_heads": 1,
            "head_dim": self.rope_dim,
        }
        step.add("Rotary embedding", "rotary_embedding", turned)
        if self.indexer:
            self.indexer.add_to(step)
        page_size = max(step.serving.page_size, PAGE_SIZE)
        hold_pages(step, self.latent_dim + self.rope_dim, page_size=page_size)
        step.leave_out("Copying each token's latent to the cache")
        if step.serving.phase == "decode":
            self._add_decode(step, heads, page_size)
        else:
            self._add_prefill(step, heads)
        output = ["self_attn.o_proj"]
        step.linear(
            "Attention output", heads * self.value_dim, hidden, output, has_bias=self.has_bias
        )
        step.all_reduces += 1

    def _add_decode(self, step: Step, heads: int, page_size: int) -> None:
        """Keys and values are never formed: their projection goes to the queries and the output.

        vLLM does that with a copy of the weights that is not quantized.
        """
        batch, context, latent = step.serving.batch, step.serving.context, self.latent_dim
        weights = latent * heads * (self.plain_dim + self.value_dim)
        step.hold(weights, step.format_of(["self_attn.kv_b_proj"]))
        step.leave_out(
            "That each head has its own input in the two products round latent attention, "
            "which are timed as plain products of the same weights"
        )
        step.product("Queries to the latent", batch, self.plain_dim, heads * latent, PLAIN)
        sizes = {"batch": batch, "context": context, "q_heads": heads, "latent_dim": latent}
        sizes |= {"rope_dim": self.rope_dim, **self._selection(step)}
        sizes |= {} if page_size == PAGE_SIZE else {"page_size": page_size}
        cached = batch * sizes.get("selected", context) * (latent + self.rope_dim)
        add_on_cache(step, "Latent attention", "latent_decode_attention", sizes, cached)
        step.product("Values from the latent", batch, latent, heads * self.value_dim, PLAIN)

    def _add_prefill(self, step: Step, heads: int) -> None:
        outputs = heads * (self.plain_dim + self.value_dim)
        step.linear("Key and value projection", self.latent_dim, outputs, ["self_attn.kv_b_proj"])
        sizes = {"batch": step.serving.batch, "tokens": step.serving.context}
        sizes |= {"q_heads": heads, "kv_heads": heads, "head_dim": self.plain_dim + self.rope_dim}
        sizes |= {} if self.value_dim == sizes["head_dim"] else {"value_dim": self.value_dim}
        step.add("Latent attention", "prefill_attention", sizes | self._selection(step))

    def _selection(self, step: Step) -> dict[str, int]:
        return {"selected": self.selected} if 0 < self.selected < step.serving.context else {}


@dataclass(frozen=True)
class TokenIndexer:
    """DeepSeek's, which scores each cached token. Every GPU runs all of it."""

    heads: int
    head_dim: int
    q_rank: int

    def add_to(self, step: Step) -> None:
        queries = self.heads * self.head_dim
        step.linear("Index queries", self.q_rank, queries, ["self_attn.indexer.wq_b"])
        step.linear("Index keys and weights", step.model.hidden, self.head_dim + self.heads)
        keys = {"tokens": step.serving.tokens, "hidden": self.head_dim}
        step.add("Index key norm", "layer_norm", keys, weights=step.hold(2 * self.head_dim))
        add_selection(step, self.heads, self.head_dim, INDEX_KEYS, step.serving.context)


@dataclass(frozen=True)
class BlockIndexer:
    """MiniMax's, which scores blocks of cached tokens."""

    heads: int
    head_dim: int

    def add_to(self, step: Step) -> None:
        heads = step.split_or_copy(self.heads, "index heads")
        modules = ["self_attn.index_q_proj", "self_attn.index_k_proj"]
        step.linear(
            "Index queries and keys", step.model.hidden, (heads + 1) * self.head_dim, modules
        )
        step.norm("Index query norm", self.head_dim, heads)
        step.norm("Index key norm", self.head_dim)
        add_selection(step, heads, self.head_dim, PLAIN, step.serving.context)


def add_selection(step: Step, heads: int, head_dim: int, format: Format, entries: int) -> None:
    """Each token scores a sequence's `entries` index keys."""
    serving = step.serving
    keys = step.hold_cache(serving.batch * entries * head_dim, format)
    sizes = {
        "tokens": serving.tokens,
        "context": serving.context,
        "heads": heads,
        "head_dim": head_dim,
    }
    cached = keys if serving.phase == "decode" else 0
    step.add("Index scores and top-k", "token_selection", sizes, format=format, cached=cached)
