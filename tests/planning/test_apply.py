"""Small models on the CPU, with a package whose winners are PyTorch's adapters."""

import inspect
import json
import pickle
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_model, save_model
from transformers import AutoConfig, AutoModelForCausalLM, CompileConfig, FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

from tests.helpers.contracts import GPU
from tests.helpers.installation import ROOT
from tests.helpers.model_plans import TINY, load_tiny_model
from tests.helpers.packages import import_package, package_folder  # noqa: F401

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.slow,
]

# In fp16, rounding is too small to hide a fault. Large weights make attention matter.
SIZES = TINY | {"head_dim": 16, "initializer_range": 0.15}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
FAMILIES = {
    "llama": {"tie_word_embeddings": True},
    "mistral": {"sliding_window": 6},
    "qwen2": {},
    "qwen3": {},
    "qwen3_moe": EXPERTS | {"norm_topk_prob": True, "mlp_only_layers": [0]},
}
PROMPTS = torch.arange(27).view(3, 9) * 7 + 1
PADDED = (torch.arange(9) >= torch.tensor([[0], [3], [7]])).long()
STATIC = {"cache_implementation": "static"}


def config_of(family):
    return SIZES | {"model_type": family} | FAMILIES.get(family, {})


@pytest.fixture
def package(command, live_server, tmp_path, folder):
    config = config_of("qwen3_moe")
    load_tiny_model(tmp_path / "contracts", config, "fp16", ("graph", "eager"), rivals={})
    (tmp_path / "config.json").write_text(json.dumps(config))
    flags = ("--gpu", GPU, "--dtype=fp16", f"--api={live_server.url}/api/v1")
    command("model", tmp_path, "--vendor", folder, *flags)
    return import_package(folder)


def model_of(family):
    torch.manual_seed(0)
    config = AutoConfig.for_model(**config_of(family))
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float16).eval()
    for weight in model.parameters():
        if weight.dim() == 1:
            weight.data.uniform_(0.5, 1.5)
    return model


def logits_of(model, prompts=PROMPTS, mask=PADDED, **options):
    """Generate, always with the same tokens."""
    output = model.generate(
        prompts,
        attention_mask=mask,
        max_new_tokens=4,
        logits_processor=[lambda tokens, scores: torch.arange(200.0).expand_as(scores)],
        output_logits=True,
        return_dict_in_generate=True,
        pad_token_id=0,
        **options,
    )
    return torch.stack(output.logits)


def assert_alike(ours, theirs):
    assert ((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1)).max() < 0.01


def test_each_family_generates_saves_and_trains_as_before(package, tmp_path):
    for family in FAMILIES:
        plain, patched = model_of(family), model_of(family)
        assert package.apply(patched) == package.apply(patched) == {}
        for options in ({}, STATIC, {"prompts": PROMPTS[:1], "mask": None}, {"use_cache": False}):
            assert_alike(logits_of(patched, **options), logits_of(plain, **options))

        storages = {one.untyped_storage() for one in patched.parameters()}
        assert sum(s.nbytes() for s in storages) == sum(p.nbytes for p in plain.parameters())
        torch.testing.assert_close(patched.state_dict(), plain.state_dict(), rtol=0, atol=0)
        for name, model in (("plain", plain), ("patched", patched)):
            model.save_pretrained(tmp_path / name)
            model(PROMPTS, labels=PROMPTS).loss.backward()
        for file in (tmp_path / "plain").iterdir():
            assert file.read_bytes() == (tmp_path / "patched" / file.name).read_bytes()
        gradients = [[one.grad for one in model.parameters()] for model in (patched, plain)]
        torch.testing.assert_close(*gradients)

    won = [call for call in package.report() if not call["is_fallback"]]
    assert {"gemm", "rmsnorm", "rope", "silu_and_mul", "moe", "moe_routing"} == {
        call["function"] for call in won
    }
    # Queries, keys and values are one product, and so are the gate and the up projection.
    assert {128, 192} < {call["case"].get("n") for call in won}
    assert {"attention_decode", "attention_prefill"} < {c["function"] for c in package.report()}


def test_a_compiled_step_is_one_graph_with_the_packages_operators(package):
    plain, patched = model_of("qwen3_moe"), model_of("qwen3_moe")
    package.apply(patched)
    compiling = CompileConfig(fullgraph=True, backend="aot_eager", mode=None)
    compiling._compile_all_devices = True
    assert_alike(logits_of(patched, **STATIC, compile_config=compiling), logits_of(plain, **STATIC))
    compiled = {call["function"] for call in package.report() if call["mode"] == "graph"}
    assert compiled == {"gemm", "attention_decode", "moe_routing", "moe"}


class Doubled(torch.nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_a_model_may_change_after_apply_and_the_unknown_is_named(package):
    def change(model):
        first, second = model.model.layers
        first.self_attn.v_proj.__class__ = Doubled
        first.mlp.up_proj.register_forward_hook(lambda module, inputs, output: -output)
        second.self_attn.k_proj.weight = torch.nn.Parameter(-second.self_attn.k_proj.weight)
        second.mlp.gate_proj.weight.data.mul_(2)
        return model.float().half()

    plain, patched = model_of("llama"), model_of("llama")
    package.apply(patched)
    expected = logits_of(change(plain))
    assert_alike(logits_of(change(pickle.loads(pickle.dumps(patched)))), expected)
    assert_alike(logits_of(change(patched)), expected)
    assert package.apply(plain) == {
        "model.layers.0.self_attn": "Its projections are not plain linear layers.",
        "model.layers.0.self_attn.v_proj": "It is a Doubled.",
        "model.layers.0.mlp": "Its projections are not plain linear layers.",
    }
    assert_alike(logits_of(plain), expected)
    assert package.apply(model_of("gemma"))["model"].startswith("Its type is gemma, and not")


def test_a_wrapper_with_a_base_model_of_its_own_gets_the_attention_too(package):
    class Wrapper(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.base_model, self.config = torch.nn.Sequential(model), model.config
            self.set_attn_implementation = model.set_attn_implementation

    model = model_of("llama")
    assert package.apply(Wrapper(model)) == {}
    assert_alike(logits_of(model), logits_of(model_of("llama")))
    assert "rope" in {call["function"] for call in package.report()}


def test_what_surrounds_a_model_finds_it_as_before(package, tmp_path):
    def change(model):
        first, second = model.model.layers
        first.mlp.act_fn.register_forward_hook(lambda module, inputs, output: -output)
        first.self_attn.k_proj.bias = torch.nn.Parameter(torch.ones(32).half())
        second.mlp.experts.act_fn = torch.nn.Tanh()
        second.self_attn.q_norm.register_forward_hook(lambda module, inputs, q: q.flip(1))
        return model

    plain, patched = model_of("qwen3_moe"), model_of("qwen3_moe")
    package.apply(patched)
    assert inspect.signature(patched.model.forward) == inspect.signature(plain.model.forward)

    # Savers must not take the fused weights for tied ones, and `state_dict` must not copy them.
    save_model(patched, tmp_path / "weights")
    load_model(plain, tmp_path / "weights")
    state = patched.state_dict()
    assert all(state[n].data_ptr() == one.data_ptr() for n, one in patched.named_parameters())
    assert_alike(logits_of(change(patched)), logits_of(change(plain)))

    def negate(module, inputs, output):
        return -output if isinstance(module, torch.nn.Linear) else None

    with torch.nn.modules.module.register_module_forward_hook(negate):
        assert_alike(logits_of(patched), logits_of(plain))

    quantized = model_of("qwen3_moe")
    replace_with_fp8_linear(quantized, [], FineGrainedFP8Config(weight_block_size=(16, 16)))
    before = quantized.config._experts_implementation
    assert package.apply(quantized)["experts"] == "They are FP8Experts."
    assert quantized.config._experts_implementation == before


@pytest.mark.lengthy
def test_the_benchmark_compares_both_sides(package, tmp_path):
    pair = f"{tmp_path / 'config.json'}={package.__path__[0]}"
    flags = ["--device=cpu", "--context=12", "--repeats=1", "--profile", "--rows", "decode-5"]
    command = [sys.executable, "-m", "benchmarks.whole_model", pair, *flags]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    theirs, ours = (json.loads(line) for line in printed.splitlines() if line.startswith("{"))
    assert ours["speedUp"] == round(theirs["ms"] / ours["ms"], 2)
    assert 0 < ours["logitError"] < 0.06
