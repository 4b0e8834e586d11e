"""Holds each family against the modules of `transformers`, built on the meta device."""

import dataclasses
import re
from collections import Counter

import pytest

from planning.configs import known, read_architecture
from planning.families.keys import ALIASES
from planning.steps import Serving, Step

pytestmark = pytest.mark.slow
FAMILIES = [one for one in known().families if one != "nemotron-nas"]

# No two products of these sizes are equal, so a swapped axis shows.
SMALL = {
    "num_hidden_layers": 12,
    "hidden_size": 320,
    "intermediate_size": 208,
    "vocab_size": 1001,
    "num_attention_heads": 16,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "moe_intermediate_size": 56,
    "num_experts_per_tok": 3,
}
BIASES = {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}
WINDOWS = {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 3}
DENSE_LAYERS = {"decoder_sparse_step": 2, "mlp_only_layers": [3]}
OWN_VARIANTS = {
    "qwen2_moe": DENSE_LAYERS,
    "qwen3_moe": DENSE_LAYERS,
    "qwen3_next": DENSE_LAYERS | {"full_attention_interval": 3, "linear_value_head_dim": 40},
    "deepseek_v3": {"q_lora_rank": None, "n_shared_experts": 2, "first_k_dense_replace": 1},
    "glm_moe_dsa": {"index_topk_freq": 4, "index_skip_topk_offset": 3},
    "glm4_moe": {"use_qk_norm": True},
    "llama4_text": {"interleave_moe_layer_step": 2},
    "minimax_m3_vl_text": {
        "moe_layer_freq": [0] * 3 + [1] * 9,
        "sparse_attention_config": {"sparse_attention_freq": [0, 1] * 6, "sparse_index_dim": 40},
    },
    "deepseek_v4": {"compress_ratios": [0, 4, 128] * 4, "head_dim": 128, "o_groups": 2},
    "step3p5": {"layer_types": ["full_attention", "sliding_attention"] * 6, "sliding_window": 9}
    | {"attention_other_setting": {"num_attention_heads": 24}, "moe_layers_enum": "1,10"},
    "gemma3_text": {"sliding_window_pattern": 4},
    "gemma4_text": {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
    | {"enable_moe_block": True, "num_experts": 6, "top_k_experts": 2}
    | {"num_kv_shared_layers": 3, "use_double_wide_mlp": True},
    "nemotron_h": {
        "hybrid_override_pattern": "M-*EMEM-*EME",
        "moe_latent_size": 72,
        "use_bias": True,
    },
}
# The modules that a server runs as one product.
FUSED = (
    r"(?<=\.)(?<!indexer\.)([qkv]_proj)|(?<=indexer\.)[qk]_proj",
    r"(q_a_proj|kv_a_proj_with_mqa|(?<=self_attn\.)kv_proj)",
    r"(gate|up|kv)_proj",
    r"(indexer\.wk|indexer\.weights_proj|indexers_proj)",
    r"in_proj_(qkv|z)\b",
    r"in_proj_[ab]\b",
)


def modules_of(config):
    import transformers

    if config.model_type == "step3p5":
        return transformers.Step3p7TextModel(config)
    return transformers.AutoModel.from_config(config)


def products_of(model):
    """Count the matrices by their shapes, and the experts by their weights."""
    rows, shapes = Counter(), Counter()
    for name, weight in model.named_parameters():
        if "experts." in name and weight.dim() == 3:
            shapes["experts"] += weight.numel()
        elif weight.dim() == 2 and not re.search("embed|bias", name):
            for number, pattern in enumerate(FUSED):
                name = re.sub(pattern, f"fused{number}", name)
            rows[name, weight.shape[1]] += weight.shape[0]
    return shapes + Counter((outputs, inputs) for (_, inputs), outputs in rows.items())


def planned_products(step):
    shapes = Counter()
    for call in step.calls:
        if call.operation == "linear" and call.role != "LM head":
            shapes[call.sizes["outputs"], call.sizes["inputs"]] += call.calls_per_step
        elif call.operation == "expert_mlp":
            shapes["experts"] += call.weight_bytes // 2 * call.calls_per_step
    return shapes


def windowed_layers(theirs):
    """Without a list of layer types, a window holds in every layer."""
    window = "sliding_window" in type(theirs).__dataclass_fields__ and theirs.sliding_window
    kinds = getattr(theirs, "layer_types", None) or ["sliding_attention"] * theirs.num_hidden_layers
    slides = "full_attention" if theirs.model_type == "nemotron_h" else "sliding_attention"
    return Counter(window for kind in kinds if window and kind == slides)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_plan_has_every_product_and_its_weights_add_up_to_the_models(family):
    import torch
    import transformers

    fields = transformers.CONFIG_MAPPING[family].__dataclass_fields__
    # Most read a `head_dim` that they do not declare. Latent attention has its own sizes.
    read = {*fields, *([] if "kv_lora_rank" in fields else ["head_dim"])}
    small = {key: size for key, size in SMALL.items() if key in read}
    windows = WINDOWS if "sliding_window" in fields else {}
    for variant in ({}, small | BIASES | windows, small | OWN_VARIANTS.get(family, {})):
        theirs = transformers.AutoConfig.for_model(family, pad_token_id=0, **variant)
        with torch.device("meta"):
            model = modules_of(theirs)
        is_tied = getattr(theirs, "tie_word_embeddings", variant.get("tie_word_embeddings"))
        head = 0 if is_tied else theirs.vocab_size * theirs.hidden_size
        # Both as a person writes it, and as `transformers` saves it.
        for stated in (variant | {"model_type": family}, theirs.to_dict()):
            # So many tokens choose every expert.
            step = Step(read_architecture(stated), Serving("prefill", context=2**16))
            assert planned_products(step) == products_of(model)
            assert step.memory["parameters"] == head + sum(w.numel() for w in model.parameters())
            windows = (c.sizes.get("window") for c in step.calls for _ in range(c.calls_per_step))
            # Each layer of DeepSeek-V4 has the window, as a part of what it sees.
            if family != "deepseek_v4":
                assert Counter(filter(None, windows)) == windowed_layers(theirs)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_defaults_are_those_of_transformers(family):
    import transformers

    ours = known().families[family].defaults
    fields = dataclasses.fields(transformers.CONFIG_MAPPING[family])
    theirs = {ALIASES.get(field.name, field.name): field.default for field in fields}
    shared = ours.keys() & theirs.keys()
    assert {key: ours[key] for key in shared} == {key: theirs[key] for key in shared}
