"""Composes each family's layers. A function takes a config and a layer's number."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from planning.families.keys import Config, LayerOverride
from planning.layers.attention import Attention
from planning.layers.compressed_attention import CompressedAttention, StreamMixing
from planning.layers.latent_attention import BlockIndexer, LatentAttention, TokenIndexer
from planning.layers.layer_inputs import LayerInputGate, LayerInputs
from planning.layers.mlps import CLAMPED_SWIGLU, GATED, UNGATED, Experts, Mlp, Router
from planning.layers.norms import AddAndNorm, Norm
from planning.layers.recurrent import GatedDeltaNet, Mamba2
from planning.steps import Block
from runner.errors import InputError

Value = TypeVar("Value")

FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"
KINDS_BY_RATIO = {0: SLIDING, 4: "compressed_sparse_attention", 128: "heavily_compressed_attention"}
CLAMPED_SILU = "clamped silu"
NUMBERED = ("w1", "w3", "w2")
MIXTRAL_NAMES: dict[str, Any] = {"module": "block_sparse_moe.experts", "projections": NUMBERED}
NEMOTRON_LETTERS = {"M": "mamba", "*": "attention", "-": "mlp", "E": "moe"}


def llama(c: Config, layer: int) -> list[Block]:
    """Also Mistral, whose layers all have its window."""
    return _layer(_attention(c, window=_window(c, layer, True)), _mlp(c))


def phi3(c: Config, layer: int) -> list[Block]:
    attention = _attention(c, window=c.sliding_window, fused_name="qkv_proj")
    return _layer(attention, _mlp(c, projections=("gate_up_proj", "down_proj")))


def mixtral(c: Config, layer: int) -> list[Block]:
    router = Router(modules=("block_sparse_moe.gate",))
    return _layer(_attention(c, window=c.sliding_window), _experts(c, router, **MIXTRAL_NAMES))


def qwen2(c: Config, layer: int) -> list[Block]:
    window = _window(c, layer, layer >= c.max_window_layers) * c.use_sliding_window
    return _layer(_attention(c, window=window, has_qkv_bias=True), _mlp(c))


def qwen2_moe(c: Config, layer: int) -> list[Block]:
    window = _window(c, layer, layer % 2 == 0 and layer < c.max_window_layers)
    attention = _attention(c, window=window * c.use_sliding_window, has_qkv_bias=c.qkv_bias)
    return _layer(attention, _qwen_mlp(c, layer, Router(renormalises=c.norm_topk_prob)))


def qwen3(c: Config, layer: int) -> list[Block]:
    """Also its forms with experts, and the text models of Qwen3-VL."""
    window = _window(c, layer, layer >= c.max_window_layers) * c.use_sliding_window
    router = Router(renormalises=c.norm_topk_prob, modules=("mlp.gate",))
    return _layer(_attention(c, window=window, norms="head"), _qwen_mlp(c, layer, router))


def qwen3_next(c: Config, layer: int) -> list[Block]:
    return _qwen_hybrid(c, layer, ["qkvz"], ["ba"])


def qwen3_5(c: Config, layer: int) -> list[Block]:
    return _qwen_hybrid(c, layer, ["qkv", "z"], ["b", "a"])


def gpt_oss(c: Config, layer: int) -> list[Block]:
    attention = _attention(c, window=_window(c, layer, layer % 2 == 0), has_sinks=True)
    experts = _experts(c, Router(has_bias=True), activation=CLAMPED_SWIGLU, has_bias=True)
    return _layer(attention, experts)


def deepseek_v3(c: Config, layer: int) -> list[Block]:
    """Also Kimi K2, and with an indexer DeepSeek-V3.2 and GLM-5."""
    head_dims = (c.qk_nope_head_dim, c.qk_rope_head_dim, c.v_head_dim)
    attention = LatentAttention(c.num_attention_heads, c.q_lora_rank, c.kv_lora_rank, *head_dims)
    attention = replace(attention, has_bias=c.attention_bias, selected=c.index_topk)
    if c.index_topk and _has_own_indexer(c, layer):
        indexer = TokenIndexer(c.index_n_heads, c.index_head_dim, c.q_lora_rank)
        attention = replace(attention, indexer=indexer)
    return _layer(attention, _deepseek_mlp(c, layer))


def deepseek_v4(c: Config, layer: int) -> list[Block]:
    usual = 4 if layer > 1 and layer % 2 else 128
    ratio = _of_layer(c, c.compress_ratios, layer, usual)
    kind = _layer_type(c, layer, KINDS_BY_RATIO.get(ratio, str(ratio)), [*KINDS_BY_RATIO.values()])
    attention = CompressedAttention(
        *(c.num_attention_heads, c.head_dim, c.q_lora_rank, c.o_groups, c.o_lora_rank),
        window=c.sliding_window,
        ratio=next(ratio for ratio, one in KINDS_BY_RATIO.items() if one == kind),
        index_heads=c.index_n_heads,
        index_dim=c.index_head_dim,
        selected=c.index_topk,
    )
    usual_mlp = "hash_moe" if layer < c.num_hash_layers else ""
    is_hashed = _of_layer(c, c.mlp_layer_types, layer, usual_mlp) == "hash_moe"
    router = Router("hash" if is_hashed else "sqrtsoftplus")
    shared = _shared(c, c.moe_intermediate_size, CLAMPED_SILU, "ffn.shared_experts", NUMBERED)
    own = {"module": "ffn.experts", "projections": NUMBERED, "shared": shared}
    experts = _experts(c, router, activation=CLAMPED_SILU, **own)
    mixing, norm = StreamMixing(c.hc_mult), Norm("Norm of a block's input")
    last = [StreamMixing(c.hc_mult, is_last=True)] if layer == c.num_hidden_layers - 1 else []
    return [mixing, attention, norm, mixing, experts, norm, *last]


def step3(c: Config, layer: int) -> list[Block]:
    rotated = _of_layer(c, c.partial_rotary_factors, layer, 1)
    attention = _attention(c, norms="head", gates_heads=True, rotated=rotated)
    if _layer_type(c, layer, FULL, (FULL, SLIDING)) == SLIDING:
        q_heads = c.num_sliding_attention_heads or c.attention_other_setting.num_attention_heads
        attention = replace(
            attention, window=c.sliding_window, q_heads=q_heads or attention.q_heads
        )
    listed = bool(re.search(rf"\b{layer}\b", str(c.moe_layers_enum)))
    if not _has_experts(c, layer, layer >= 3 if c.moe_layers_enum is None else listed):
        return _layer(attention, _mlp(c))
    shared = _shared(c, c.shared_intermediate_size, c.hidden_act, "share_expert")
    return _layer(attention, _experts(c, Router("sigmoid"), module="moe.experts", shared=shared))


def nemotron_nas(c: Config, layer: int) -> list[Block]:
    """A Llama whose layers differ in size, and may lack either block."""
    if not (own := _of_layer(c, c.block_configs, layer, None)):
        raise InputError("The config has no block_configs, so its layers cannot be told.")
    if own.attention.replace_with_linear or own.ffn.replace_with_linear:
        raise InputError(f"Layer {layer} has replace_with_linear, which vLLM does not run.")
    blocks: list[Block] = []
    if not own.attention.no_op:
        kv_heads = c.num_attention_heads // (own.attention.n_heads_in_group or 1)
        blocks.append(_attention(c, kv_heads=kv_heads, window=own.attention.window_length or 0))
    if not own.ffn.no_op:
        width = math.ceil(int(2 * (own.ffn.ffn_mult or 0) * c.hidden_size / 3) / 256) * 256
        blocks.append(replace(_mlp(c), width=width or own.ffn.intermediate_size or 0))
    return _layer(*blocks)


def glm4_moe(c: Config, layer: int) -> list[Block]:
    attention = _attention(c, norms="head" if c.use_qk_norm else "", has_output_bias=False)
    return _layer(attention, _deepseek_mlp(c, layer))


def minimax_m2(c: Config, layer: int) -> list[Block]:
    return _layer(_attention(c, norms="all"), _experts(c, Router("sigmoid"), **MIXTRAL_NAMES))


def minimax_m3(c: Config, layer: int) -> list[Block]:
    attention, sparse = _attention(c, norms="head"), c.sparse_attention_config
    usual = "indexed_attention" if _of_layer(c, sparse.sparse_attention_freq, layer, 0) else FULL
    if _layer_type(c, layer, usual, (FULL, "indexed_attention")) != FULL:
        heads = sparse.sparse_num_index_heads or c.index_n_heads
        indexer = BlockIndexer(heads, sparse.sparse_index_dim or c.index_head_dim)
        blocks = sparse.sparse_topk_blocks or c.index_topk_blocks
        selected = blocks * (sparse.sparse_block_size or c.index_block_size)
        attention = replace(attention, indexer=indexer, selected=selected)
    if not _has_experts(c, layer, True):
        return _layer(attention, Mlp(c.dense_intermediate_size, CLAMPED_SWIGLU))
    shared = _shared(
        c, c.shared_intermediate_size, CLAMPED_SWIGLU, "block_sparse_moe.shared_experts"
    )
    own = {"activation": CLAMPED_SWIGLU, "shared": shared, **MIXTRAL_NAMES}
    return _layer(attention, _experts(c, Router("sigmoid"), **own))


def mimo_v2(c: Config, layer: int) -> list[Block]:
    attention = _attention(c, value_dim=c.v_head_dim, has_output_bias=False)
    slides = _of_layer(c, c.hybrid_layer_pattern, layer, layer and (layer + 1) % 6)
    if window := _window(c, layer, bool(slides)):
        kv_heads = c.swa_num_key_value_heads or 2 * attention.kv_heads
        window = c.sliding_window_size or window
        attention = replace(attention, window=window, kv_heads=kv_heads, has_sinks=True)
    return _layer(attention, _deepseek_mlp(c, layer))


def llama4(c: Config, layer: int) -> list[Block]:
    turns = bool(_of_layer(c, c.no_rope_layers, layer, (layer + 1) % c.no_rope_layer_interval))
    kind = _layer_type(
        c, layer, "chunked_attention" if turns else FULL, (FULL, "chunked_attention")
    )
    norms = "weightless" if turns and c.use_qk_norm else ""
    attention = _attention(
        c, rotated=turns, norms=norms, chunk=c.attention_chunk_size * (kind != FULL)
    )
    is_in_step = (layer + 1) % c.interleave_moe_layer_step == 0
    if not (is_in_step if c.moe_layers is None else layer in c.moe_layers):
        return _layer(attention, Mlp(c.intermediate_size_mlp, c.hidden_act, "feed_forward"))
    shared = _shared(c, c.intermediate_size, c.hidden_act, "feed_forward.shared_expert")
    router = Router("sigmoid", renormalises=False)
    return _layer(attention, _experts(c, router, module="feed_forward.experts", shared=shared))


def gemma2(c: Config, layer: int) -> list[Block]:
    window = _window(c, layer, layer % 2 == 0)
    attention = _attention(c, window=window, caps_scores=bool(c.attn_logit_softcapping))
    return _gemma_layer(c, attention, Mlp(c.intermediate_size, c.hidden_activation))


def gemma3(c: Config, layer: int) -> list[Block]:
    window = _window(c, layer, (layer + 1) % c.sliding_window_pattern > 0)
    attention = _attention(c, window=window, norms="head")
    return _gemma_layer(c, attention, Mlp(c.intermediate_size, c.hidden_activation))


def gemma4(c: Config, layer: int) -> list[Block]:
    window = _window(c, layer, (layer + 1) % 6 > 0) * (layer < c.num_hidden_layers - 1)
    attention = _attention(c, window=window, norms="head", norms_values=True)
    own = LayerOverride()
    if not window:
        own = LayerOverride(c.global_head_dim, c.num_global_key_value_heads * c.attention_k_eq_v)
        attention = replace(attention, rotated=0.25, projects="k" if c.attention_k_eq_v else "kv")
    if c.per_layer_config is not None:
        # Its keys may be padded with zeros.
        stated = (c.per_layer_config.get(str(layer).zfill(digits)) for digits in range(1, 5))
        own = next(filter(None, stated), LayerOverride())
    kv_heads = own.num_key_value_heads or attention.kv_heads
    attention = replace(attention, kv_heads=kv_heads, head_dim=own.head_dim or attention.head_dim)
    if reuses_cache := layer >= c.num_hidden_layers - c.num_kv_shared_layers:
        attention = replace(attention, projects="")
    width = c.intermediate_size * (2 if reuses_cache and c.use_double_wide_mlp else 1)
    mlps: list[Block] = [Mlp(width, c.hidden_activation)]
    if c.enable_moe_block:
        experts = _experts(
            c, Router(has_scales=True), activation=c.hidden_activation, module="experts"
        )
        mlps += [
            Norm(),
            Norm("Norm of the router's input"),
            Norm("Norm of the experts' input"),
            experts,
            Norm(),
        ]
    blocks = _gemma_layer(c, attention, *mlps)
    if width := c.hidden_size_per_layer_input:
        blocks.append(LayerInputGate(width))
        if layer == 0:
            blocks.append(LayerInputs(width, c.vocab_size_per_layer_input))
    return blocks


def nemotron_h(c: Config, layer: int) -> list[Block]:
    """Each of its layers has one block."""
    letter = "" if c.layer_types else c.hybrid_override_pattern[layer]
    kinds = (*NEMOTRON_LETTERS.values(), FULL, LINEAR)
    mlp = Mlp(c.intermediate_size, c.mlp_hidden_act, "mixer", UNGATED, c.mlp_bias)
    match _layer_type(c, layer, NEMOTRON_LETTERS.get(letter, letter), kinds):
        case "mamba" | "linear_attention":
            sizes = (c.mamba_num_heads, c.mamba_head_dim, c.n_groups, c.ssm_state_size)
            return _layer(Mamba2(*sizes, c.conv_kernel, c.use_bias, c.use_conv_bias))
        case "attention" | "full_attention":
            return _layer(_attention(c, rotated=0, window=c.sliding_window, module="mixer"))
        case "mlp":
            return _layer(mlp)
    width = c.moe_shared_expert_intermediate_size
    shared = replace(mlp, width=width, module="mixer.shared_experts", is_shared_expert=True)
    own = {"module": "mixer.experts", "projections": UNGATED, "latent": c.moe_latent_size}
    return _layer(_experts(c, _grouped(c), activation=c.mlp_hidden_act, shared=shared, **own))


def _layer(*blocks: Block) -> list[Block]:
    return [one for block in blocks for one in (block, AddAndNorm())]


def _gemma_layer(c: Config, attention: Attention, *mlps: Block) -> list[Block]:
    if c.use_bidirectional_attention in (True, "all"):
        raise InputError("The model's attention is bidirectional, so it generates no text.")
    return [attention, Norm(), AddAndNorm(), *mlps, Norm(), AddAndNorm()]


def _attention(c: Config, **differences: Any) -> Attention:
    q_heads = c.num_attention_heads
    head_dim = c.head_dim or c.hidden_size // q_heads
    usual = Attention(q_heads, c.num_key_value_heads or q_heads, head_dim)
    rotated = c.partial_rotary_factor or c.rotary_dim / head_dim or 1
    biases = {"has_qkv_bias": c.attention_bias, "has_output_bias": c.attention_bias}
    return replace(usual, **{"rotated": rotated, **biases, **differences})


def _mlp(c: Config, **differences: Any) -> Mlp:
    return Mlp(c.intermediate_size, c.hidden_act, has_bias=c.mlp_bias, **differences)


def _experts(c: Config, router: Router, **differences: Any) -> Experts:
    width = c.moe_intermediate_size or c.intermediate_size
    usual = Experts(c.num_experts, c.num_experts_per_tok, width, c.hidden_act, router)
    return replace(usual, **differences)


def _shared(
    c: Config, width: int, activation: str, module: str, names: tuple[str, ...] = GATED
) -> Mlp | None:
    return (
        Mlp(width, activation, module, names, c.mlp_bias, is_shared_expert=True) if width else None
    )


def _grouped(c: Config) -> Router:
    return Router("sigmoid", c.n_group, c.topk_group, c.norm_topk_prob)


def _deepseek_mlp(c: Config, layer: int) -> Block:
    if not _has_experts(c, layer, layer >= c.first_k_dense_replace):
        return _mlp(c)
    width = c.n_shared_experts * c.moe_intermediate_size
    return _experts(c, _grouped(c), shared=_shared(c, width, c.hidden_act, "mlp.shared_experts"))


def _qwen_mlp(c: Config, layer: int, router: Router) -> Block:
    if not c.num_experts or layer in c.mlp_only_layers or (layer + 1) % c.decoder_sparse_step:
        return _mlp(c)
    shared = _shared(c, c.shared_expert_intermediate_size, c.hidden_act, "mlp.shared_expert")
    return _experts(c, router, shared=shared, has_shared_gate=bool(shared))


def _qwen_hybrid(c: Config, layer: int, inputs: list[str], rates: list[str]) -> list[Block]:
    mlp = _qwen_mlp(c, layer, Router(renormalises=c.norm_topk_prob))
    usual = LINEAR if (layer + 1) % c.full_attention_interval else FULL
    if _layer_type(c, layer, usual, (FULL, LINEAR)) == FULL:
        return _layer(_attention(c, norms="head", is_gated=True), mlp)
    linear = GatedDeltaNet(
        k_heads=c.linear_num_key_heads,
        v_heads=c.linear_num_value_heads,
        key_dim=c.linear_key_head_dim,
        value_dim=c.linear_value_head_dim,
        kernel_size=c.linear_conv_kernel_dim,
        input_modules=tuple(f"linear_attn.in_proj_{one}" for one in inputs),
        rate_modules=tuple(f"linear_attn.in_proj_{one}" for one in rates),
    )
    return _layer(linear, mlp)


def _has_own_indexer(c: Config, layer: int) -> bool:
    """A layer without one sees the tokens that an earlier layer picked."""
    is_due = max(layer - c.index_skip_topk_offset + 1, 0) % c.index_topk_freq == 0
    stated = c.indexer_types or c.index_topk_pattern
    return _of_layer(c, stated, layer, "full" if is_due else "shared") in ("full", "F")


def _has_experts(c: Config, layer: int, usually: bool) -> bool:
    usual = "sparse" if _of_layer(c, c.moe_layer_freq, layer, usually) else "dense"
    return _of_layer(c, c.mlp_layer_types, layer, usual) == "sparse"


def _window(c: Config, layer: int, usually_slides: bool) -> int:
    kind = _layer_type(c, layer, SLIDING if usually_slides else FULL, (FULL, SLIDING))
    return c.sliding_window if kind == SLIDING else 0


def _layer_type(c: Config, layer: int, usual: str, known: Sequence[str]) -> str:
    if (kind := _of_layer(c, c.layer_types, layer, usual)) not in known:
        raise InputError(f"Layer {layer} is {kind!r}. This family has {', '.join(known)}.")
    return kind


def _of_layer(c: Config, values: Sequence[Value], layer: int, usual: Value) -> Value:
    """Return a layer's entry in one of the config's lists, or `usual` if that list is not given."""
    if values and len(values) < c.num_hidden_layers:
        listed = f"{len(values)} in a list that has an entry for each"
        raise InputError(f"The config has {c.num_hidden_layers} layers, but {listed}.")
    return values[layer] if values else usual
