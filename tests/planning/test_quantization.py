import pytest

from planning import module_names
from planning.configs import read_architecture
from planning.shipped import LLAMA, QWEN
from planning.steps import Serving, Step
from runner.errors import InputError

QKV, OUT, UP, DOWN = (
    "QKV projection",
    "Attention output",
    "Gate and up projection",
    "Down projection",
)
DENSE = dict.fromkeys((QKV, OUT, UP, DOWN), 32)
SPARSE = dict.fromkeys((QKV, OUT, "Experts"), 48)
HEAD, ROUTER, CACHE = {"LM head": 1}, {"Router": 48}, {"Attention": 32, "Cache write": 32}
INT4, FP8 = {"num_bits": 4, "type": "int"}, {"num_bits": 8, "type": "float"}
MIXTRAL = QWEN.config | {"model_type": "mixtral"}


def method(name, **settings):
    return {"quantization_config": {"quant_method": name, **settings}}


def tensors(*targets, **settings):
    group = {"targets": targets or ["Linear"], "weights": INT4}
    return method("compressed-tensors", **{"config_groups": {"group_0": group}} | settings)


def modelopt(**settings):
    return {"hf_quant_config": {"quantization": settings}}


def quantized(config):
    """Return how many calls of each role are quantized."""
    step = Step(read_architecture(config), Serving())
    found = {}
    for call in step.calls:
        if call.quantization:
            found[call.role] = found.get(call.role, 0) + call.calls_per_step
    return found


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"quantization_config": None}, {}),
        ({"compression_config": tensors(ignore=["lm_head"])["quantization_config"]}, DENSE),
        ({"compression_config": tensors(ignore=["lm_head"])}, DENSE),
        (tensors(), DENSE | HEAD),
        (tensors(config_groups={}, kv_cache_scheme=FP8), CACHE),
        (tensors(config_groups={"W8A8": ["Linear"]}), DENSE | HEAD),
        (tensors(config_groups={}, sparsity_config={"format": "sparse-24-bitmask"}), DENSE | HEAD),
        (tensors("re:.*(k|down)_proj"), {QKV: 32, DOWN: 32}),
        (tensors(ignore=["re:(?!.*mlp)", "model.layers.1.mlp.down_proj"]), {UP: 32, DOWN: 31}),
        (modelopt(quant_algo="FP8", kv_cache_quant_algo="FP8"), DENSE | CACHE),
        (method("modelopt") | modelopt(quant_algo=None, kv_cache_quant_algo="FP8"), CACHE),
        (
            modelopt(quant_algo="NVFP4", exclude_modules=["*self_attn*", "model.layers.1.*"]),
            {UP: 31, DOWN: 31} | HEAD,
        ),
        (
            modelopt(
                quant_algo="MIXED_PRECISION",
                quantized_layers={"model.layers.1.mlp": {"quant_algo": "FP8"}},
            ),
            {UP: 1, DOWN: 1},
        ),
        ({"quantization_config": {"quant_algo": "FP8", "kv_cache_scheme": "FP8"}}, DENSE | CACHE),
        (method("fp8", kv_cache_scheme="static"), DENSE | CACHE),
        (method("fp8", ignored_layers=["model.layers.1"]), dict.fromkeys(DENSE, 31)),
        (method("fp8", modules_to_not_convert=["model.layers.*.self_attn"]), {UP: 32, DOWN: 32}),
        (method("awq", modules_to_not_convert=["gate", "q_proj"]), DENSE),
        (
            method("gptq", lm_head=True, dynamic={r"-:.*\.[01]\.mlp": {}}),
            DENSE | HEAD | {UP: 30, DOWN: 30},
        ),
        (method("gptq", modules_in_block_to_quantize=[["self_attn.o_proj"]]), {OUT: 32}),
        (method("bitsandbytes", load_in_4bit=True), DENSE),
        (method("bitsandbytes", llm_int8_skip_modules=["mlp"]), {QKV: 32, OUT: 32} | HEAD),
        (
            method(
                "quark",
                global_quant_config={"weight": {"dtype": "fp8_e4m3"}},
                exclude=["lm_head", "*o_proj"],
                export={"kv_cache_group": ["*k_proj", "*v_proj"]},
            ),
            {QKV: 32, UP: 32, DOWN: 32} | CACHE,
        ),
        ({"quantization": {"bits": 4}, "quantization_config": {"bits": 4}}, DENSE | HEAD),
        ({"quantization": {"bits": 4, "lm_head": False}}, DENSE),
        (method("of-tomorrow"), DENSE | HEAD),
    ],
)
def test_each_part_of_a_dense_model_is_read(change, expected):
    assert quantized(LLAMA.config | change) == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (QWEN.config | tensors(), SPARSE | ROUTER | HEAD),
        (QWEN.config | tensors(ignore=["lm_head", "re:.*mlp.gate$"]), SPARSE),
        (QWEN.config | tensors("model.layers.3.mlp.experts.77.up_proj"), {"Experts": 1}),
        (QWEN.config | method("gptq", bits=4), SPARSE),
        (QWEN.config | method("mxfp4"), {"Experts": 48}),
        (MIXTRAL | method("awq", modules_to_not_convert=["gate"]), SPARSE),
        (MIXTRAL | tensors(r"re:.*block_sparse_moe\.experts.*w2"), {"Experts": 48}),
    ],
)
def test_experts_and_their_router_are_read_apart(config, expected):
    assert quantized(config) == expected


def test_deepseek_v4_keeps_fp8_wherever_its_experts_are_in_fp4():
    config = {"model_type": "deepseek_v4", "expert_dtype": "fp4"}
    config |= method("fp8", weight_block_size=[128, 128], ignore=["*.attn.*"])
    formats = {c.role: c.quantization for c in Step(read_architecture(config), Serving()).calls}
    assert formats["Experts"] == "mxfp4 weights (fp8)"
    assert formats[OUT] == formats["Shared expert: down projection"] == "fp8 by block (fp8)"


def test_a_part_whose_layers_differ_has_a_row_for_each_format():
    dynamic = {r"-:model\.layers\.0\.": {}, r"+:model\.layers\.[12]\.": {"bits": 8}}
    config = LLAMA.config | method("gptq", bits=4, dynamic=dynamic)
    rows = [c for c in Step(read_architecture(config), Serving()).calls if c.role == DOWN]
    assert [(row.calls_per_step, row.operation, row.unknown) for row in rows] == [
        (1, "linear", ""),
        (2, "linear", "It is quantized: int8 weights (gptq)."),
        (29, "linear_int4", ""),
    ]


def grouped(weights, activations=None):
    return tensors(config_groups={"g": {"weights": weights, "input_activations": activations}})


BY_TENSOR = [("fp8_quantization", {"scales": "tensor"}), ("linear_fp8", {})]
BY_TOKEN = [("fp8_quantization", {}), ("linear_fp8", {"scales": "token"})]
BY_BLOCK = [("fp8_quantization", {"scales": "block"}), ("linear_fp8_block", {})]
BLOCKS = {"strategy": "block", "block_structure": [128, 128]}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (method("fp8", activation_scheme="static"), BY_TENSOR),
        (modelopt(quant_algo="FP8"), BY_TENSOR),
        (grouped(FP8, FP8), BY_TENSOR),
        (method("fp8"), BY_TOKEN),
        (grouped(FP8 | {"strategy": "channel"}, FP8 | {"strategy": "token"}), BY_TOKEN),
        (method("fp8", weight_block_size=[128, 128]), BY_BLOCK),
        (grouped(FP8 | BLOCKS, FP8 | {"strategy": "group"}), BY_BLOCK),
        (method("awq", bits=4, group_size=128), [("linear_int4", {})]),
        (method("gptq", bits=4, group_size=-1), [("linear_int4", {"group": 14336})]),
        (grouped(INT4 | {"group_size": 32}), [("linear_int4", {"group": 32})]),
        (grouped(FP8), []),
        (grouped(INT4, FP8), []),
        (method("fp8", weight_block_size=[1, 32]), []),
        (method("bitsandbytes", load_in_4bit=True), []),
    ],
)
def test_a_format_chooses_its_operations(change, expected):
    calls = Step(read_architecture(LLAMA.config | change), Serving()).calls
    assert expected == [
        (c.operation, {name: c.sizes[name] for name in c.sizes.keys() & {"scales", "group"}})
        for c in calls
        if c.role.startswith(DOWN) and not c.unknown
    ]


@pytest.mark.parametrize("root", ["model.language_model", "language_model.model"])
def test_a_text_model_is_found_under_either_of_its_names(root):
    skipped = ["lm_head", f"{root}.layers.0*", f"{root}.layers.*.self_attn*"]
    config = {"model_type": "gemma3", "text_config": {"num_hidden_layers": 3}}
    assert quantized(config | modelopt(quant_algo="FP8", exclude_modules=skipped)) == {
        UP: 2,
        DOWN: 2,
    }


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (r"(.|.|..)*(.|.)*\1\2[!?]", "too long to match"),
        ("((a{999}){999}){999}", "too large"),
        ("(" * 40 + "a" + ")+" * 40, "too large"),
        ("(?R)", "cannot be read"),
        ("(" * 900, "cannot be read"),
    ],
    ids=range(5),
)
def test_no_expression_holds_the_server(expression, message, monkeypatch):
    monkeypatch.setattr(module_names, "MAX_CPU_SECONDS", 0.2)
    with pytest.raises(InputError, match=message):
        quantized(LLAMA.config | tensors(ignore=[f"re:{expression}"]))
