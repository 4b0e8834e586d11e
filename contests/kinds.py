"""Sorts contracts into the kinds that lists group them by."""

from contests.contract import Contract

OTHER_KIND = "Other"
# In the order of the lists, each with the operations whose contracts are of that kind.
KINDS = {
    "Attention": (
        *("prefill_attention", "decode_attention", "latent_decode_attention"),
        *("gated_delta_rule", "rotary_embedding", "cache_write"),
    ),
    "Matrix products": (
        *("linear", "linear_fp8", "linear_fp8_block", "linear_int4"),
        "fp8_quantization",
    ),
    "Experts": ("expert_routing", "expert_mlp", "expert_mlp_fp8", "expert_mlp_mxfp4"),
    "Norms and activations": (
        *("rms_norm", "residual_rms_norm", "layer_norm"),
        *("gated_silu", "gated_gelu"),
    ),
    "Sampling and losses": ("row_softmax", "top_p_draw", "cross_entropy"),
}


def kind_of(contract: Contract) -> str:
    """Return the kind that it declares, or else that of the operation that it performs."""
    performed = contract.performs and contract.performs.operation
    return contract.kind or next((k for k, own in KINDS.items() if performed in own), OTHER_KIND)


def kind_order(kind: str) -> tuple[int, str]:
    """Ours come first, then those that other folders declare, and then the rest."""
    return [*KINDS].index(kind) if kind in KINDS else len(KINDS) + (kind == OTHER_KIND), kind
