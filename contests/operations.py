"""Lists the operations that a model's step is made of. A contract may perform one of them."""

_LINEAR = ("tokens", "inputs", "outputs")
_HEADS = ("q_heads", "kv_heads", "head_dim")
_EXPERTS = ("tokens", "hidden", "intermediate", "experts", "top_k")

# Each with the sizes that every call of it has. A call may have further ones, such as a `window`,
# and then only a contract with an axis of that name can perform it.
OPERATIONS = {
    "linear": _LINEAR,
    "linear_fp8": _LINEAR,
    "linear_fp8_block": _LINEAR,
    "linear_int4": _LINEAR,
    "fp8_quantization": ("tokens", "hidden"),
    "rms_norm": ("tokens", "hidden"),
    "layer_norm": ("tokens", "hidden"),
    "residual_rms_norm": ("tokens", "hidden"),
    "rotary_embedding": ("tokens", *_HEADS),
    "cache_write": ("tokens", "kv_heads", "head_dim", "page_size"),
    "decode_attention": ("batch", "context", *_HEADS, "page_size"),
    "prefill_attention": ("batch", "tokens", *_HEADS),
    "latent_decode_attention": ("batch", "context", "q_heads", "latent_dim", "rope_dim"),
    "gated_delta_rule": ("batch", "tokens", "k_heads", "v_heads", "head_dim"),
    "gated_silu": ("tokens", "intermediate"),
    "gated_gelu": ("tokens", "intermediate"),
    "expert_routing": ("tokens", "experts", "top_k"),
    "expert_mlp": _EXPERTS,
    "expert_mlp_fp8": _EXPERTS,
    "expert_mlp_mxfp4": _EXPERTS,
    "row_softmax": ("tokens", "scores"),
    "cross_entropy": ("tokens", "vocab"),
    "top_p_draw": ("tokens", "vocab"),
}
# The sizes that change from one step to the next. The model decides all others.
TRAFFIC_SIZES = ("tokens", "batch", "context")
