import pytest

from planning.calls import performers
from planning.configs import known, read_architecture
from planning.shipped import LLAMA, QWEN, SHIPPED_MODELS, shipped_model
from planning.steps import Serving, Step
from runner.errors import InputError


def step(config, **serving):
    return Step(read_architecture(config), Serving(**serving))


def case_of(call):
    return call.case_in(performers(call)[0])


def is_a_default_case(call):
    return any(
        one.complete(call.case_in(one)) in map(one.complete, one.default_cases)
        for one in performers(call)
    )


def cases(found):
    described = [call for call in found.calls if not call.unknown and performers(call)]
    return {call.role: (call.calls_per_step, *case_of(call).values()) for call in described}


@pytest.mark.parametrize("model", SHIPPED_MODELS, ids=lambda model: model.slug)
def test_the_default_cases_leave_no_gap_in_a_shipped_model(model):
    steps = [
        step(model.config, tp=model.tp, batch=1),
        step(model.config, tp=model.tp, batch=64),
        step(model.config, tp=model.tp, phase="prefill", context=8192),
    ]
    calls = [call for one in steps for call in one.calls]
    assert [call for call in calls if not is_a_default_case(call)] == []
    assert not any(call.unknown for call in calls)


def test_tensor_parallelism_splits_heads_and_features_but_no_norm():
    found = step(LLAMA.config, batch=3, tp=16)
    planned = cases(found)
    assert planned["QKV projection"] == (32, 3, (2 + 1 + 1) * 128, 4096, "bf16")
    assert planned["Attention output"] == (32, 3, 4096, 256, "bf16")
    assert planned["Down projection"] == (32, 3, 4096, 896, "bf16")
    assert planned["LM head"] == (1, 3, 8016, 4096, "bf16")
    assert planned["Residual and norm"] == (64, 3, 4096, "bf16")
    assert "65 all-reduces, and gathering the logits" in found.left_out
    assert cases(step(QWEN.config, tp=2))["Experts"] == (48, 1, 2048, 384, 128, 8, "bf16")
    with pytest.raises(InputError, match="32 attention heads cannot be split evenly among 3"):
        step(LLAMA.config, tp=3)


@pytest.mark.parametrize(
    ("tp", "ep", "expected"),
    [
        (8, 8, {"tokens": 6, "intermediate": 768, "experts": 16, "top_k": 1}),
        (4, 2, {"tokens": 6, "intermediate": 384, "experts": 64, "top_k": 4}),
        # Each of 16 GPUs has 6 tokens, and each token has 8 experts.
        (1, 16, {"tokens": 48, "intermediate": 768, "experts": 8, "top_k": 1}),
    ],
)
def test_expert_parallelism_gives_a_gpu_its_share_of_experts_and_tokens(tp, ep, expected):
    sizes = {call.role: call.sizes for call in step(QWEN.config, batch=6, tp=tp, ep=ep).calls}
    assert sizes["Experts"] == expected | {"hidden": 2048}
    assert sizes["Expert routing"] == {"tokens": 6, "experts": 128, "top_k": 8}


def test_memory_and_what_a_step_reads_follow_from_the_formats():
    llama = step(LLAMA.config, batch=3, context=1000)
    per_token = 32 * 2 * 8 * 128 * 2
    assert llama.memory == {
        "parameters": 8_030_261_248,
        "weightsBytes": 2 * 8_030_261_248,
        "cacheBytes": 3 * 1008 * per_token,
    }
    read = [
        sum(getattr(c, f"{w}_bytes") * c.calls_per_step for c in llama.calls)
        for w in ("weight", "cache")
    ]
    # Of the embeddings, a step reads only a few rows.
    assert read == [2 * (8_030_261_248 - 128256 * 4096), 3 * 1000 * per_token]
    assert step(LLAMA.config, cache="fp8", tp=2).memory["cacheBytes"] == 2048 * per_token / 4
    gpt_oss = step(shipped_model("gpt-oss-120b").config).memory
    assert gpt_oss["weightsBytes"] == pytest.approx(65.25e9, rel=1e-3)
    assert gpt_oss["cacheBytes"] == 18 * (2048 + 128) * 2 * 8 * 64 * 2
    # Every GPU has the whole latent.
    deepseek = step(shipped_model("deepseek-v3").config, tp=8).memory
    assert deepseek["cacheBytes"] == 61 * 2048 * 576 * 2
    unknown = LLAMA.config | {"quantization_config": {"quant_method": "of-tomorrow"}}
    assert step(unknown).memory["weightsBytes"] is None


@pytest.mark.parametrize(
    ("model_type", "phase", "context", "role", "expected"),
    [
        ("mistral", "decode", 4096, "Windowed attention", {"context": 4096, "window": None}),
        ("mistral", "decode", 4097, "Windowed attention", {"context": 4097, "window": 4096}),
        ("gpt_oss", "prefill", 200, "Windowed attention", {"window": 128, "sinks": "learned"}),
        ("llama4", "decode", 8200, "Chunked attention", {"context": 8}),
        ("llama4", "prefill", 16384, "Chunked attention", {"batch": 2, "tokens": 8192}),
        ("deepseek_v3", "prefill", 9, "Latent attention", {"head_dim": 192, "value_dim": 128}),
        ("deepseek_v32", "decode", 2049, "Latent attention", {"selected": 2048}),
        ("qwen3_next", "decode", 9, "Linear attention", {"tokens": 1, "v_heads": 32}),
    ],
)
def test_each_kind_of_attention_has_its_options(model_type, phase, context, role, expected):
    found = step({"model_type": model_type}, phase=phase, context=context)
    [sizes] = [call.sizes for call in found.calls if call.role == role]
    assert {name: sizes.get(name) for name in expected} == expected


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32"])
def test_the_sampler_reads_a_softmax_in_float32(dtype):
    found = step(LLAMA.config, dtype=dtype)
    assert cases(found)["Softmax of logits"] == (1, 1, 128256, "fp32")
    assert ("Casting the logits to float32" in found.left_out) == (dtype != "fp32")


def test_prefill_takes_every_token_through_the_layers_and_one_through_the_head():
    planned = cases(step(QWEN.config, phase="prefill", batch=2, context=10))
    assert planned["Attention"] == (48, 2, 10, 32, 4, 128, "bf16")
    assert planned["Key norm"] == (48, 80, 128, "bf16")
    assert planned["LM head"] == (1, 2, 151936, 2048, "bf16")


@pytest.mark.parametrize(
    ("change", "named", "dropped"),
    [
        ({"hidden_act": "gelu"}, "'gelu'", "Activation"),
        ({"quantization_config": {"quant_algo": "NVFP4"}}, "nvfp4", "Down projection"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "a part of", "Rotary embedding"),
    ],
)
def test_an_unknown_layer_keeps_its_row_and_is_no_call(change, named, dropped):
    found = step(LLAMA.config | change, phase="prefill", context=8192)
    assert {named in call.unknown for call in found.calls if call.unknown} == {True}
    assert len(found.calls) == len(step(LLAMA.config).calls)
    assert dropped in [call.role for call in found.calls]
    assert dropped not in cases(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "mamba", "architectures": ["MambaLM"]}, r"'mamba' \('MambaLM'\) is not"),
        ({"model_type": None}, "no model_type"),
        ({"architectures": ["LlamaForTokenClassification"]}, "'LlamaForTokenClassification'"),
        ({"dtype": None, "torch_dtype": "bf16; id"}, "torch_dtype is 'bf16; id', which is no"),
        ({"quantization_config": "awq"}, "must be a JSON object"),
        ({"compression_config": {"ignore": [3]}}, "compression_config cannot be read.*ignore"),
        ({"hidden_size": 0}, "hidden_size"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"num_key_value_heads": 5}, "do not fit"),
        ({"model_type": "mixtral", "num_experts_per_tok": 9}, "cannot take 9 of 8 experts"),
        ({"layer_types": ["linear_attention"] * 32}, "Layer 0 is 'linear_attention'"),
        ({"intermediate_size": None}, "no outputs for this part: Gate and up"),
        ({"layer_types": ["full_attention"]}, "32 layers, but 1"),
    ],
)
def test_a_config_that_cannot_be_read_says_why(change, message):
    with pytest.raises(InputError, match=message):
        step(LLAMA.config | change)


def test_a_searched_llama_has_the_layers_that_its_config_lists():
    layers = [
        {"attention": {"n_heads_in_group": 4}, "ffn": {"ffn_mult": 5.25}},
        {"attention": {"no_op": True}, "ffn": {"ffn_mult": 0.5}},
    ]
    own = {"model_type": "nemotron-nas", "num_hidden_layers": 2, "block_configs": layers}
    calls = step(LLAMA.config | own).calls
    assert [c.sizes["inputs"] for c in calls if c.role == "Down projection"] == [14336, 1536]
    assert [(c.calls_per_step, c.sizes["kv_heads"]) for c in calls if c.role == "Attention"] == [
        (1, 8)
    ]


def test_a_text_model_may_have_its_keys_at_the_top_level():
    flat = LLAMA.config | {"model_type": "qwen2_5_vl"}
    nested = {"model_type": "qwen2_5_vl", "text_config": flat | {"model_type": "qwen2_5_vl_text"}}
    assert step(flat).calls == step(nested).calls == step(LLAMA.config).calls


@pytest.mark.parametrize("family", known().families)
def test_any_value_of_a_key_gives_a_step_or_a_refusal(family):
    outcomes = set()
    for key in known().families[family].defaults:
        for value in (None, 0, 1, 2**24, "x", [0]):
            try:
                calls = step({"model_type": family, "num_hidden_layers": 4, key: value}).calls
                outcomes.add(all(size != 0 for call in calls for size in call.sizes.values()))
            except InputError:
                outcomes.add("refused")
    assert {"refused"} <= outcomes <= {"refused", True}
