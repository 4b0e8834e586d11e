"""A search is answered only by what it asks for. Times here are test values, not measurements."""

import json
import shutil

import pytest
from django.conf import settings
from django.db.models import Value
from django.db.models.functions import Replace

from authoring.bench_report import ranked, result_row, table_lines
from catalog.models import Operation, OperationProfile, Workload
from contests.files.jsonl import read_lines
from contests.folders import SHIPPED_DIR
from evidence.refresh import refresh
from mirror.contracts import load_contracts
from mirror.starter import load_starter
from runner.dtypes import dtypes_label
from tests.helpers.contracts import copy_contract, load_rmsnorm
from tests.helpers.upstreams import MIT, write_files
from tests.mirror.test_import_liger import csv_text
from tests.search.test_search import definition, solution, trace

PICKS = ("bestEligible", "bestVerified", "bestDeployable")
# What a new installation has no kernel for.
UNANSWERED = """
    gemm backward; top-p sampling for training; most accurate softmax; gemm energy
    W8A8 gemm; nvfp4 gemm; awq gemm; int8 matmul; nf4 matmul; e5m2 gemm; fp8 gemm with fp16 output
    rmsnorm on CPU; rmsnorm on AMD; softmax on TPU; gemm for Trainium; attention on my Cerebras
    layernorm without bias; gemm with bias; top-k sampling; min-p sampling; gelu; silu
    log softmax; grouped gemm; I need zorblax attention
    attention kernel that does ring; rmsnorm for Foochip; non-gated moe; local attention
"""
# What the case that answers each must say of itself.
VARIANTS = {
    "sliding window attention": "window=",
    "attention with sinks": "sinks=learned",
    "non-causal attention": "mask=none",
    "attention without a causal mask": "mask=none",
    "varlen attention": "lengths=mixed",
    "decode attention with an fp8 kv cache": "cache=fp8",
    "top-k top-p sampling": "top_k=",
    "sigmoid routing": "scoring=sigmoid",
    "per-token fp8 moe": "scales=token",
    "per-token fp8 gemm": "scales=token",
    "moe with skewed routing": "routing=skewed",
}
ANSWERED = {
    "swiglu activation for llama on H100 may ship": "silu-and-mul",
    "what's the quickest rmsnorm kernel for my llama inference server please": "rmsnorm",
    "hey, I'm struggling to find a decent softmax for our hobby project, thanks!": "softmax",
    "Can you recommend a fast and accurate layernorm that I can use commercially?": "layernorm",
    "we're serving gemma on vllm and need a better rotary embedding": "rope",
    "my boss asked for the snappiest gemm for a 70B model by Friday": "gemm",
    "rope for Qwen3-30B-A3B": "rope",
    "fused moe for mixtral 8x7b with top_k 8": "moe",
    "highest throughput matmul without bias": "gemm",
    "W8A8 fp8 gemm with bf16 output": "gemm-fp8",
    "residual rmsnorm": "fused-add-rmsnorm",
    "causal flash attention": "attention-prefill",
    "gqa decode": "attention-decode",
    "MLA decode": "mla-decode",
    "W4A16 GEMM": "gemm-int4",
    "block scaled fp8 gemm": "gemm-fp8-block",
    "RMSNorm backward": "rmsnorm",
    "fla cross entropy loss, forward": "cross-entropy",
    "llama-3.1-8b loss training least memory": "linear-cross-entropy",
}


@pytest.fixture
def ask(db, client):
    return lambda text: client.get("/api/v1/search", {"q": text}).json()


def picked(answer):
    """Return the operation of any kernel that the answer, or one of its matches, puts forward."""
    rows = [row.get(key) for row in (answer, *answer["matches"]) for key in PICKS]
    return next((row["operation"]["slug"] for row in rows if row), None)


def test_a_new_installation_answers_only_what_it_has(ask):
    load_starter(settings.STARTER_DIR)
    load_contracts()
    texts = [text.strip() for line in UNANSWERED.strip().splitlines() for text in line.split(";")]
    assert {text: slug for text in texts if (slug := picked(ask(text)))} == {}
    assert {text: picked(ask(text)) for text in ANSWERED} == {
        text: f"contract-{name}" for text, name in ANSWERED.items()
    }
    cases = {text: ask(text)["bestEligible"]["workloadSummary"] for text in VARIANTS}
    assert {text: case for text, case in cases.items() if VARIANTS[text] not in case} == {}
    plain = ask("decode attention batch=64 mode:graph")["bestEligible"]["workloadSummary"]
    assert not any(option in plain for option in VARIANTS.values())
    of_sglang = ask("sglang per-token fp8 gemm")["bestEligible"]
    assert of_sglang["implementation"]["slug"] == "gemm-fp8-sglang-kernel"
    assert ",window=" in ask("sliding window attention on A100")["toMeasure"]["command"]


def test_a_named_model_is_answered_with_a_case_of_its_own(ask):
    load_contracts()
    own = {
        "residual rmsnorm for qwen3-30b-a3b": ["hidden=2048"],
        "llama 3.3 70b silu and mul": ["intermediate=7168"],
        "decode attention for gpt-oss-120b": ["head_dim=64", "sinks=learned"],
        "rope batch 64 for qwen3-30b": ["kv_heads=4", "tokens=64"],
        "llama 3.1 8b linear cross entropy training": ["vocab=128256"],
    }
    for text, axes in own.items():
        answer = ask(text)
        assert answer["isModelsCase"] is True, text
        assert all(one in answer["bestDeployable"]["workloadSummary"] for one in axes), text
    for text in ("layernorm for llama 3.1 8b", "rmsnorm hidden 2048 for llama 3.1 8b"):
        answer = ask(text)
        assert (answer["isModelsCase"], answer["cohort"]["mode"]) == (False, "device")
        assert "These are not the sizes of Llama-3.1-8B" in " ".join(answer["hints"])
        assert answer["models"] == [{"name": "Llama-3.1-8B", "slug": "llama-3.1-8b"}]
    unknown = ask("rmsnorm for mistral 7b")
    assert unknown["isModelsCase"] is None
    assert "The sizes of `mistral 7b` are not known" in " ".join(unknown["hints"])
    assert not any("mistral" in hint for hint in ask("rmsnorm 4096 for mistral 7b")["hints"])


def test_a_library_beside_an_operation_asks_for_its_kernel(ask, tmp_path):
    load_rmsnorm(tmp_path / "contracts")
    best = ask("liger rmsnorm tokens=1")["bestEligible"]
    assert best["implementation"]["slug"] == "rmsnorm-liger"
    # Its adapter has no time here, and another library's is no answer.
    assert picked(ask("vllm rmsnorm")) is None
    assert picked(ask("rmsnorm for vllm")) == "contract-rmsnorm"
    assert "No kernel of SGLang is known for this." in ask("sglang rmsnorm")["hints"]


def test_a_neighbour_is_shown_as_another_operation(ask, client, tmp_path):
    load_rmsnorm(tmp_path / "contracts")
    body = {"operation": {"name": "rmsnorm gated"}}
    resolved = client.post("/api/v1/resolve/kernel", body, "application/json").json()
    for answer in (ask("RMSNorm gated"), resolved):
        assert (answer["mode"], answer["operation"], picked(answer)) == ("none", None, None)
        assert answer["matches"][0]["differs"] == "lacks `gated`"
        assert answer["hints"][0].startswith("No kernel here is known to do all that you ask.")
    page = client.get("/search", {"q": "RMSNorm gated"}).text
    assert ("1 other operation" in page, "that you may ship" in page) == (True, False)
    assert ask("rmsnorm for my hobby")["hints"] == [
        "Left out `hobby`, as not changing the operation."
    ]


def test_what_is_imported_answers_only_its_own_question(ask, command, tmp_path):
    load_rmsnorm(tmp_path / "contracts")
    definitions = [
        definition("llama_rmsnorm", "rmsnorm", 4096, tags=["model:llama-3.1-8b"]),
        definition("select_top_k", "sampling", 64),
        definition("top_k_top_p_sampling", "sampling", 64),
        definition("eetq_gemm", "gemm", 64, "int8"),
        definition("gptq_gemm_int4", "gemm", 64, tags=["backend:cpu"]),
        definition("audio_encoder_attention", "attention", 64),
        definition("attention_output_projection", "attention", 64),
    ]
    files = {f"definitions/{one['name']}.json": one for one in definitions}
    names = [one["name"] for one in definitions]
    files |= {f"solutions/{name}.json": solution(f"{name}_k", name, "") for name in names}
    traces = [trace(f"{name}_k", name, 8, 0.1) for name in names if "gptq" not in name]
    files |= {"traces/all.jsonl": traces, "LICENSE": MIT}
    command("import", "flashinfer-trace", write_files(tmp_path / "set", files))
    # As a package of kernels-community is tagged. A trace set's reader respells tags.
    package = Operation.objects.filter(slug="gptq-gemm-int4")
    package.update(tags=["backend:cpu"])
    refresh(operation_ids=[package.get().pk])
    expected = {
        "rmsnorm for Llama 3.1 8B may ship": "contract-rmsnorm",
        "llama 3.1": None,
        "top-k sampling": None,
        "top-k top-p sampling": "top-k-top-p-sampling",
        "int8 gemm": "eetq-gemm",
        "int4 weight-only GEMM": None,
        "gptq int4 gemm for H100": None,
        "gptq int4 gemm on CPU": "gptq-gemm-int4",
        "attention": None,
    }
    assert {text: (ask(text)["operation"] or {}).get("slug") for text in expected} == expected


def test_a_time_does_not_answer_a_question_about_memory(ask, command, tmp_path):
    rows = csv_text({"kernel_name": "fused_linear_cross_entropy"})
    command("import", "liger", write_files(tmp_path, {"a.csv": rows}) / "a.csv")
    assert picked(ask("fused linear cross entropy")) == "liger-fused-linear-cross-entropy"
    answer = ask("fused linear cross entropy peak memory")
    assert (picked(answer), answer["matches"][0]["differs"]) == (None, "lacks `memory`")


@pytest.mark.parametrize("dtype", ["int64", "torch.int64", "float64", "int32", "int16", "bool"])
def test_indices_and_wide_numbers_are_not_a_quantized_format(dtype):
    assert dtypes_label("bf16", [dtype]) == "bf16"
    assert dtypes_label("bf16", [dtype, "int4"]) == "int4 → bf16"


def test_a_quantized_case_names_both_formats(ask, client, tmp_path):
    root = tmp_path / "contracts"
    shutil.copytree(SHIPPED_DIR / "gemm-fp8", root / "gemm-fp8")
    load_contracts(root)
    both = "fp8_e4m3 → bf16"
    assert ask("fp8 gemm")["bestEligible"]["workloadSummary"].startswith(f"{both} · k=")
    for path in ("/contracts/gemm-fp8", "/implementations/gemm-fp8-pytorch"):
        assert f" · {both}" in client.get(path).text
    # As release 0.2.0 stored them.
    stored = set(Workload.objects.values_list("digest", "label"))
    Workload.objects.update(label=Replace("label", Value("fp8_e4m3 → ")))
    OperationProfile.objects.update(version=5)
    refresh()
    assert set(Workload.objects.values_list("digest", "label")) == stored
    result = json.loads(next(read_lines(next(root.glob("*/results/*.zst"))))[1])
    rows = ranked([result_row("product", "kernel", None, result)], [result["case"]])
    assert (
        f"dtype=bf16 ({both}), "
        in list(table_lines(rows, {"product": ["float8_e4m3fn"]}, {"product": {}}))[1]
    )


def test_a_gated_activation_adds_a_product_to_the_plain_one(ask, tmp_path):
    load_contracts(copy_contract(tmp_path, "silu-and-mul").path)
    differing = {one["slug"]: one["differs"] for one in ask("silu")["matches"]}
    assert differing["contract-silu-and-mul"] == "adds `mul`"
