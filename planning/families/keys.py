"""Checks the keys of a `config.json` that decide a shape."""

from typing import Annotated, Any

import msgspec

from contests.files.documents import convert
from runner.errors import InputError
from runner.spec import Json

MAX_SIZE, MAX_LAYERS = 2**24, 4096

Size = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIZE)]
Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_SIZE)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Name = Annotated[str, msgspec.Meta(max_length=200)]
Pattern = Annotated[str, msgspec.Meta(max_length=MAX_LAYERS)]
Names = Annotated[tuple[Name, ...], msgspec.Meta(max_length=MAX_LAYERS)]
Numbers = Annotated[tuple[int, ...], msgspec.Meta(max_length=MAX_LAYERS)]

# Other spellings of a key.
ALIASES = {
    "num_local_experts": "num_experts",
    "n_routed_experts": "num_experts",
    "top_k_experts": "num_experts_per_tok",
    "moe_num_experts": "num_experts",
    "moe_top_k": "num_experts_per_tok",
    "num_attention_groups": "num_key_value_heads",
    "share_expert_dim": "shared_intermediate_size",
    "share_expert_dims": "shared_intermediate_size",
    "mamba_n_groups": "n_groups",
    "mamba_d_conv": "conv_kernel",
    "mamba_conv_bias": "use_conv_bias",
    "layers_block_type": "layer_types",
}


class LayerOverride(msgspec.Struct):
    head_dim: Count = 0
    num_key_value_heads: Count = 0


class SlidingHeads(msgspec.Struct):
    num_attention_heads: Count = 0


class SearchedPart(msgspec.Struct):
    """The attention or the MLP of a layer that an architecture search has shaped."""

    no_op: bool = False
    replace_with_linear: bool = False
    n_heads_in_group: Size | None = None
    window_length: Size | None = None
    ffn_mult: Annotated[float, msgspec.Meta(gt=0, le=100)] | None = None
    intermediate_size: Size | None = None


class SearchedLayer(msgspec.Struct):
    attention: SearchedPart
    ffn: SearchedPart


class SparseAttention(msgspec.Struct):
    sparse_attention_freq: Numbers = ()
    sparse_num_index_heads: Count = 0
    sparse_index_dim: Count = 0
    sparse_block_size: Count = 0
    sparse_topk_blocks: Count = 0


class Config(msgspec.Struct):
    """A key has the value below if it is null, or if the model's family never reads it."""

    hidden_size: Size
    vocab_size: Size
    num_attention_heads: Size
    num_hidden_layers: Annotated[int, msgspec.Meta(ge=1, le=MAX_LAYERS)] = 0
    tie_word_embeddings: bool = False
    layer_types: Names = ()
    block_configs: tuple[SearchedLayer, ...] = ()
    hc_mult: Count = 0

    # Attention
    num_key_value_heads: Count = 0
    head_dim: Count = 0
    v_head_dim: Count = 0
    attention_bias: bool = False
    qkv_bias: bool = False
    use_qk_norm: bool = False
    attn_logit_softcapping: float = 0
    use_bidirectional_attention: bool | Name = False
    partial_rotary_factor: Fraction = 0
    partial_rotary_factors: tuple[Fraction, ...] = ()
    rotary_dim: Count = 0
    no_rope_layers: Numbers = ()
    no_rope_layer_interval: Size = 1
    sliding_window: Count = 0
    sliding_window_size: Count = 0
    use_sliding_window: bool = False
    max_window_layers: Count = 0
    sliding_window_pattern: Size = 1
    hybrid_layer_pattern: Numbers = ()
    swa_num_key_value_heads: Count = 0
    num_sliding_attention_heads: Count = 0
    attention_other_setting: SlidingHeads = msgspec.field(default_factory=SlidingHeads)
    attention_chunk_size: Count = 0
    global_head_dim: Count = 0
    num_global_key_value_heads: Count = 0
    per_layer_config: dict[Name, LayerOverride] | None = None
    attention_k_eq_v: bool = False
    num_kv_shared_layers: Count = 0

    # Latent and sparse attention
    q_lora_rank: Count = 0
    kv_lora_rank: Count = 0
    qk_nope_head_dim: Count = 0
    qk_rope_head_dim: Count = 0
    compress_ratios: Numbers = ()
    o_groups: Size = 1
    o_lora_rank: Count = 0
    index_topk: Count = 0
    index_n_heads: Count = 0
    index_head_dim: Count = 0
    indexer_types: Names = ()
    index_topk_pattern: Pattern | Names = ()
    index_topk_freq: Size = 1
    index_skip_topk_offset: Count = 0
    index_block_size: Count = 0
    index_topk_blocks: Count = 0
    sparse_attention_config: SparseAttention = msgspec.field(default_factory=SparseAttention)

    # Linear attention and Mamba
    full_attention_interval: Size = 1
    linear_num_key_heads: Count = 0
    linear_num_value_heads: Count = 0
    linear_key_head_dim: Count = 0
    linear_value_head_dim: Count = 0
    linear_conv_kernel_dim: Count = 0
    hybrid_override_pattern: Pattern = ""
    mamba_num_heads: Count = 0
    mamba_head_dim: Count = 0
    n_groups: Count = 0
    ssm_state_size: Count = 0
    conv_kernel: Count = 0
    use_bias: bool = False
    use_conv_bias: bool = False

    # MLPs
    intermediate_size: Count = 0
    intermediate_size_mlp: Count = 0
    dense_intermediate_size: Count = 0
    hidden_act: Name = "silu"
    hidden_activation: Name = "gelu_pytorch_tanh"
    mlp_hidden_act: Name = "relu2"
    mlp_bias: bool = False
    use_double_wide_mlp: bool = False
    hidden_size_per_layer_input: Count = 0
    vocab_size_per_layer_input: Count = 0

    # Experts
    num_experts: Count = 0
    num_experts_per_tok: Count = 0
    moe_intermediate_size: Count = 0
    moe_latent_size: Count = 0
    norm_topk_prob: bool = False
    n_group: Size = 1
    topk_group: Size = 1
    n_shared_experts: Count = 0
    shared_intermediate_size: Count = 0
    shared_expert_intermediate_size: Count = 0
    moe_shared_expert_intermediate_size: Count = 0
    enable_moe_block: bool = False
    mlp_layer_types: Names = ()
    mlp_only_layers: Numbers = ()
    decoder_sparse_step: Size = 1
    first_k_dense_replace: Count = 0
    moe_layer_freq: Numbers = ()
    moe_layers_enum: Annotated[str, msgspec.Meta(max_length=20_000)] | Numbers | None = None
    num_hash_layers: Count = 0
    moe_layers: Numbers | None = None
    interleave_moe_layer_step: Size = 1


def read_keys(document: Json, defaults: Json) -> Config:
    """A family reads the keys that it has a default for, and no others."""
    stated = document | {ALIASES[key]: document[key] for key in ALIASES if key in document}
    if rotated := _rotated_part(stated.get("rope_parameters")):
        stated["partial_rotary_factor"] = rotated
    values = {key: stated.get(key, default) for key, default in defaults.items()}
    given = {key: value for key, value in values.items() if value is not None}
    config = convert(given, Config, "The config cannot be read")
    listed = config.layer_types or config.hybrid_override_pattern
    config.num_hidden_layers = config.num_hidden_layers or len(listed)
    if not config.num_hidden_layers:
        raise InputError("The config has no layers.")
    return config


def _rotated_part(parameters: Any) -> object:
    return parameters.get("partial_rotary_factor") if isinstance(parameters, dict) else None
