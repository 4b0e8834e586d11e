"""A plan between measured sizes, beside vLLM's kernels."""

import json
import shlex

import pytest
from msgspec import structs

from authoring.model_report import plan_lines
from catalog.hardware import memory_bytes_of
from contests.files.jsonl import read_lines
from contests.folders import SHIPPED_DIR, read_folder, shipped_folder
from mirror.contracts import load_contracts
from planning.interpolation import error_near, neighbours_of, weighted, work_of
from runner.errors import InputError
from tests.helpers.contracts import copy_contract, made_up, made_up_edges, write_results
from tests.helpers.model_plans import TINY, load_tiny_model
from tests.helpers.schemas import assert_as_documented

H100 = "NVIDIA H100 80GB HBM3"
ROW = "Activation"


def load_activation(root, times, edges=(), supports=None, unproven=()):
    """`times` has each adapter's outcome by tokens, and `edges` its outcomes of edge cases."""
    contract = copy_contract(root, "silu-and-mul")
    if supports:
        path = contract.path / "contract.yml"
        path.write_text(path.read_text().replace("intermediate <= 65536", supports))
    shape = {"intermediate": 96, "dtype": "bf16"}
    results = [
        made_up(contract, adapter, {"tokens": tokens} | shape, outcome, "graph", gpu=H100)
        for adapter, outcomes in times.items()
        for tokens, outcome in outcomes.items()
    ]
    proven = [one for one in times if one not in unproven]
    results += [made_up_edges(contract, one, dict(edges).get(one), gpu=H100) for one in proven]
    write_results(contract, results)
    assert load_contracts(root).skips == []


@pytest.fixture
def plan(db, client):
    def ask(batch, **fields):
        body = {"config": TINY, "context": 32, "batch": batch} | fields
        answer = client.post("/api/v1/resolve/model", body, "application/json").json()
        assert_as_documented("POST", "/api/v1/resolve/model", 200, answer)
        return answer

    return ask


def row_of(answer):
    return next(row for row in answer["operations"] if row["role"] == ROW)


def test_an_estimate_lies_between_its_neighbours_and_never_beyond(plan, client, tmp_path):
    times = {"pytorch": {2: 4000, 8: 4000, 64: 9600}, "liger": {2: 1000, 8: 2000, 64: 7200}}
    load_activation(tmp_path, times)
    answer = plan(36)
    row = row_of(answer)
    estimate = row["estimate"]
    assert (row["best"], row["pytorch"], row["rivals"]) == (None, None, 0)
    assert (estimate["slug"], estimate["kind"]) == ("silu-and-mul-liger", "estimate")
    assert (estimate["latencyNs"], estimate["pytorch"]["latencyNs"]) == (4600, 6800)
    assert [one["differences"] for one in estimate["neighbours"]] == [{"tokens": 8}, {"tokens": 64}]
    # Without it, 8 tokens would be put at 1,600 ns.
    assert estimate["error"] == 0.2
    assert row["savingOverPytorchNs"] == pytest.approx(2 * 2200)
    assert answer["operations"][0] == row
    assert (answer["total"]["estimates"], answer["total"]["estimateError"]) == (1, 0.2)
    assert "tokens=36" in row["gap"]["command"]
    assert "between tokens=8 (2.000 µs) and tokens=64" in "\n".join(plan_lines(answer))
    page = client.get("/models/custom", {"config": json.dumps(TINY), "batch": 36}).text
    assert "estimate between" in page
    assert "error 20.0%" in page

    for other in (plan(1), plan(65), plan(36, dtype="fp16"), plan(36, tp=2)):
        assert (row_of(other)["estimate"], row_of(other)["stepNs"]) == (None, None)
    assert row_of(plan(8))["estimate"] is None


@pytest.mark.parametrize(
    ("liger", "changes", "batch", "winner"),
    [
        ({}, {}, 20, "liger"),
        ({1: 3990, 8: 3990, 64: 3990}, {}, 20, "pytorch"),
        ({8: "runtime_error"}, {}, 20, "pytorch"),
        ({}, {"supports": "tokens != 20"}, 20, "pytorch"),
        ({}, {"edges": {"liger": {"odd_sizes": "wrong"}}}, 20, "pytorch"),
        ({}, {"edges": {"liger": {"odd_sizes": "wrong"}}}, 24, "liger"),
        ({}, {"edges": {"liger": {"odd_sizes": "refused"}}}, 20, "pytorch"),
        ({}, {"edges": {"liger": {"usual_values": "wrong"}}}, 24, "pytorch"),
    ],
)
def test_only_a_kernel_that_holds_at_the_size_is_named(
    plan, tmp_path, liger, changes, batch, winner
):
    times = {"pytorch": {1: 4000, 8: 4000, 64: 4000}, "liger": {1: 1000, 8: 1000, 64: 1000} | liger}
    load_activation(tmp_path, times, **changes)
    assert row_of(plan(batch))["estimate"]["slug"] == f"silu-and-mul-{winner}"


def test_batch_and_context_are_interpolated_together():
    contract = shipped_folder("attention-decode").contract
    usual = contract.default_cases[0]

    def work(sizes):
        return work_of(contract, usual | {"batch": sizes[0], "context": sizes[1]})

    times = {(b, c): 5 + b * c / 100 for b in (1, 8, 64) for c in (2048, 8192)}
    weights = neighbours_of((20, 3000), [*times], work)
    assert set(weights) == {(8, 2048), (8, 8192), (64, 2048), (64, 8192)}
    assert weighted(weights, times) == pytest.approx(605)
    assert error_near((20, 3000), times, work) == pytest.approx(0, abs=1e-6)
    del times[64, 8192]
    assert neighbours_of((20, 3000), [*times], work) is None
    # Where a contract's formulas stay level, the size itself serves.
    level = structs.replace(contract, bytes="1", flops="1")
    weights = neighbours_of((3,), [(1,), (9,)], lambda _: work_of(level, usual))
    assert weights == {(1,): 0.75, (9,): 0.25}


def test_the_best_kernel_stands_beside_vllms_with_the_option_for_a_faster_one(plan, tmp_path):
    times = {"pytorch": 9000, "torch-compile": 5000, "vllm": 3000, "liger": 2000}
    load_activation(tmp_path, {one: {1: time, 64: time} for one, time in times.items()})
    for batch, kind in ((1, "measured"), (8, "estimate")):
        answer = plan(batch)
        row = row_of(answer)
        assert (row["vllm"]["slug"], row["vllm"]["kind"]) == ("silu-and-mul-torch-compile", kind)
        assert row["savingOverVllmNs"] == pytest.approx(2 * 3000)
        option = row["vllm"]["option"]
        assert option["text"] == "-cc.custom_ops+=+silu_and_mul"
        assert option["savingNs"] == pytest.approx(2 * 2000)
        assert option["text"] in "\n".join(plan_lines(answer))
        assert answer["total"]["vllmNs"] is None


def test_vllms_kernel_keeps_its_time_where_an_edge_case_rules_it_out(plan, tmp_path):
    times = {"pytorch": {1: 9000, 64: 9000}, "torch-compile": {1: 5000, 64: 5000}}
    load_activation(tmp_path, times, {"torch-compile": {"usual_values": "wrong"}})
    for row in (row_of(plan(1)), row_of(plan(8))):
        assert (row["best"] or row["estimate"])["slug"] == "silu-and-mul-pytorch"
        assert (row["vllm"]["latencyNs"], row["vllm"]["wrongOn"]) == (5000, "usual_values")
        assert row["savingOverVllmNs"] == 0


def test_fp8_scaled_by_token_gets_its_own_times_and_vllms_kernel(plan, tmp_path):
    contract = copy_contract(tmp_path, "gemm-fp8")
    config = TINY | {"quantization_config": {"quant_method": "fp8"}}

    def first_product():
        rows = plan(1, config=config)["operations"]
        return next(row for row in rows if row["contract"] == "gemm-fp8")

    case = first_product()["case"]
    results = [
        made_up(contract, "vllm", case | {"scales": scales}, time, "graph", gpu=H100)
        for scales, time in (("tensor", 1000), ("token", 3000))
    ]
    write_results(contract, [*results, made_up_edges(contract, "vllm", gpu=H100)])
    assert load_contracts(tmp_path).skips == []
    row = first_product()
    assert (row["best"]["slug"], row["vllm"]["latencyNs"]) == ("gemm-fp8-vllm", 3000)


def test_an_option_that_loses_more_on_another_row_is_not_given(plan, tmp_path):
    contract = copy_contract(tmp_path, "gemm")
    stated = "[{adapter: pytorch, source: a.py}, {adapter: tilegym, source: a.py, option: --tiles}]"
    (contract.path / "vllm.yml").write_text(f"{{version: '1', kernels: {stated}}}")
    rows = [row for row in plan(1)["operations"] if row["contract"] == "gemm"]
    results = [
        made_up(contract, adapter, row["case"] | {"m": m}, time, "graph")
        for row in rows
        for m, lm_head in ((1, 2000), (2, 9000))
        for adapter, time in (
            ("pytorch", 1000),
            ("tilegym", lm_head if row["role"] == "LM head" else 500),
        )
    ]
    write_results(contract, results)
    load_contracts(tmp_path)
    option = plan(1)["operations"][0]["vllm"]["option"]
    assert (option["text"], option["savingNs"]) == ("--tiles", 8 * 500 - 1000)
    assert plan(2)["operations"][0]["vllm"]["option"] is None

    (contract.path / "vllm.yml").write_text("{version: '1', kernels: [{adapter: x, source: a}]}")
    with pytest.raises(InputError, match="x is none of pytorch"):
        read_folder(contract.path)


def test_the_floor_is_the_time_to_read_the_weights_and_the_cache(db, client):
    total = client.get("/api/v1/models/llama-3.1-8b?hardware=H100").json()["total"]
    # All but the embeddings, and 128 KiB for each cached token.
    assert total["floorBytes"] == pytest.approx(2 * 7.505e9 + 2048 * 2**17, rel=0.001)
    assert total["floorNs"] == pytest.approx(total["floorBytes"] / 3350, rel=0.01)


def test_the_pages_command_for_gaps_names_its_whole_step(db, client, tmp_path):
    load_tiny_model(tmp_path)
    asked = {"batch": 3, "phase": "prefill", "context": 40, "hardware": "A100"}
    command = client.get("/models/llama-3.1-8b", asked).context["measure_command"]
    assert shlex.split(command)[2:] == [
        *("llama-3.1-8b", "--gpu", "A100", "--mode", "graph", "--dtype", "bf16"),
        *("--page-size", "16", "--phase", "prefill", "--batch", "3", "--context", "40"),
        *("--measure", "--local"),
    ]
    for gpu, is_offered in (("A100", True), ("Unseen 9", False)):
        page = client.get("/models/llama-3.1-8b", {"hardware": gpu}).text
        assert ("kernelproof bench" in page) == is_offered


def test_a_faster_kernel_that_is_passed_over_is_named_and_so_are_the_untimed(
    plan, client, tmp_path
):
    times = {"pytorch": {1: 9000, 8: 9000, 64: 9000}, "liger": {1: 3000, 64: 3000}}
    load_activation(tmp_path, times, unproven=["liger"])
    for batch in (1, 7):
        answer = plan(batch)
        row = row_of(answer)
        (warning,) = row["warnings"]
        assert "3.00 times as fast" in warning
        assert "required edge cases" in warning
        assert "silu-and-mul-vllm" in row["untimed"]
        assert not {"silu-and-mul-liger", "silu-and-mul-pytorch"} & {*row["untimed"]}
        page = client.get("/models/custom", {"config": json.dumps(TINY), "batch": batch}).text
        for text in (page, "\n".join(plan_lines(answer))):
            assert "3.00 times as fast" in text
            assert f"{len(row['untimed'])} untimed" in text


def test_a_kernel_that_skips_a_measured_size_is_named_there(plan, tmp_path):
    times = {"pytorch": {1: 9000, 8: 9000, 64: 9000}, "liger": {1: 3000, 64: 3000}}
    load_activation(tmp_path, times)
    assert row_of(plan(7))["estimate"]["slug"] == "silu-and-mul-liger"
    row = row_of(plan(8))
    assert row["best"]["slug"] == "silu-and-mul-pytorch" and "silu-and-mul-liger" in row["untimed"]
    assert row["warnings"][0].endswith("no time at this size, and an estimate 3.00 times as fast.")


def test_a_kernel_with_two_sizes_takes_the_error_of_its_rivals(plan, tmp_path):
    load_activation(tmp_path, {"pytorch": {2: 1000, 8: 2000, 64: 7200}, "liger": {2: 500, 8: 500}})
    estimate = row_of(plan(4))["estimate"]
    assert (estimate["slug"], estimate["error"]) == ("silu-and-mul-liger", 0.2)


def test_no_gain_is_counted_over_a_detour_of_pytorchs(plan, client, tmp_path):
    load_tiny_model(tmp_path, rivals={"Attention": [("kernelproof", 250)]})
    answer = plan(1)
    row = next(row for row in answer["operations"] if row["role"] == "Attention")
    assert (row["pytorch"]["medianNs"], row["best"]["medianNs"]) == (1000, 250)
    assert (row["gainOverPytorch"], row["savingOverPytorchNs"]) == (None, None)
    assert answer["total"]["gainOverPytorch"] == 1
    listed = {one["name"]: one for one in client.get("/api/v1/contracts").json()["contracts"]}
    assert listed["attention-decode"]["bestGain"] is None
    assert "Attention: It copies the cache out of its pages." in "\n".join(plan_lines(answer))


def test_a_measured_detour_gives_no_gain_where_the_direct_form_has_an_estimate(plan, tmp_path):
    contract = copy_contract(tmp_path, "attention-decode")
    shape = {"context": 32, "q_heads": 32, "kv_heads": 8, "head_dim": 128, "page_size": 16}
    times = {"kernelproof": (2, 8, 64), "pytorch": (2, 8, 64), "pytorch-flex": (2, 64)}
    results = [
        made_up(contract, name, shape | {"batch": b, "dtype": "bf16"}, ns * b, "graph", gpu=H100)
        for ns, (name, batches) in zip((1000, 4000, 2000), times.items(), strict=True)
        for b in batches
    ]
    write_results(contract, results + [made_up_edges(contract, name, gpu=H100) for name in times])
    assert load_contracts(tmp_path).skips == []
    config = TINY | {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}

    def gain_and_detour(batch):
        rows = plan(batch, config=config)["operations"]
        row = next(row for row in rows if row["role"] == "Attention")
        return row["gainOverPytorch"], row["pytorchDetour"]

    assert gain_and_detour(8) == (None, "copies the cache out of its pages")
    # Here FlexAttention has a time, and then an estimate beside the others' estimates.
    assert gain_and_detour(2) == gain_and_detour(4) == (2, None)


@pytest.mark.parametrize(
    ("model", "asked", "words"),
    [
        ("deepseek-v3", {}, "cannot run there. It needs more GPUs"),
        ("deepseek-v3", {"hardware": "H200"}, "that leaves"),
        ("qwen3-30b-a3b", {"batch": 200}, "It needs a smaller batch"),
        ("llama-3.1-8b", {}, "that leaves 68.7 GB"),
    ],
)
def test_a_plan_says_whether_the_step_fits_the_card(db, client, model, asked, words):
    asked = {"hardware": "H100"} | asked
    assert words in "\n".join(plan_lines(client.get(f"/api/v1/models/{model}", asked).json()))
    assert words in client.get(f"/models/{model}", asked).text


def test_an_h100s_memory_is_the_measured_one():
    _, line = next(iter(read_lines(next(SHIPPED_DIR.glob("moe/results/nvidia-h100*")))))
    device = json.loads(line)["device"]
    assert memory_bytes_of(device["name"]) == pytest.approx(device["memoryBytes"], rel=0.001)
