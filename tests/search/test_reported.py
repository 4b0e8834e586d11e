import sys

import pytest

from mirror.contracts import load_contracts
from tests.helpers.contracts import copy_contract
from tests.helpers.reported_tables import write_package, write_table


@pytest.fixture
def search(db, client, command, tmp_path):
    for name in ("gemm", "gemm-fp8"):
        copy_contract(tmp_path / "contracts", name)
    load_contracts(tmp_path / "contracts")
    command("import", "aiconfigurator", write_package(tmp_path / "package"))
    return lambda text: client.get("/api/v1/search", {"q": text}).json()


def test_a_search_gets_the_reported_times_of_its_shape_format_and_card(search):
    expected = {
        "fp8 GEMM on B200": ("gemm-fp8", False, [8000]),
        "gemm-fp8 on B200": ("gemm-fp8", False, [8000]),
        "blockwise fp8 gemm on B200": ("gemm", False, [150_000]),
        "matmul 16x4096x4096 gpu:B200": ("gemm", False, [11_000, 15_000]),
        "bf16 gemm m>=65 n=4096 on B200": ("gemm", False, [20_000]),
        "gemm m=15 n=4096 k=4096 on B200": ("gemm", True, [11_000, 15_000]),
        "gemm 128 on B200": ("gemm", False, [20_000]),
        "gemm m=16 on H100": ("gemm", False, [15_300]),
    }
    for text, wanted in expected.items():
        answer = search(text)
        found = answer["reported"]
        times = [row["latencyNs"] for row in found["results"]]
        assert (found["contract"]["slug"], found["isNearest"], times) == wanted, text
        assert {row["evidence"] for row in found["results"]} == {"reported"}
        assert [answer["bestEligible"], answer["bestDeployable"]] == [None, None]
        assert found["credit"] in [one["text"] for one in answer["attributions"]]


def test_another_question_gets_no_reported_times(search, monkeypatch):
    others = ["gemm backward", "fp16 gemm", "nvfp4 gemm", "grouped gemm", "triton gemm", "softmax"]
    others += ["verified gemm", "gemm peak memory", "gemm -dtype:bf16", "eager gemm", ""]
    texts = [*(f"{text} on B200" for text in others), "gemm", "gemm on L4", "fp8 gemm on H100"]
    assert [text for text in texts if search(text)["reported"]] == []
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert search("gemm on B200")["reported"] is None


def test_pages_show_reported_times_and_count_their_rows(search, client):
    page = client.get("/search", {"q": "gemm m=15 n=4096 gpu:B200"}).text
    link = 'href="/contracts/gemm?hardware=nvidia-b200"'
    assert link in page and "TensorRT-LLM" in page and "The nearest shape" in page
    assert "Nothing matches" not in page
    cards = client.get("/api/v1/hardware").json()["hardware"]
    counts = {one["card"]: one["reportedRows"] for one in cards}
    assert counts == {"NVIDIA B200": 9, "NVIDIA H100": 1}
    sources = client.get("/api/v1/sources").json()["sources"]
    assert {one["slug"]: one["reportedRows"] for one in sources}["aiconfigurator"] == 10
    assert "10 reported rows" in client.get("/sources").text
    page = client.get("/hardware/nvidia-b200").text
    assert "<b>9</b> reported rows" in page and link in page


def test_a_claim_takes_several_kernels_of_a_table_and_leaves_the_rest(
    db, client, command, tmp_path
):
    copy_contract(tmp_path / "contracts", "gated-delta-rule")
    load_contracts(tmp_path / "contracts")
    heads = {"num_k_heads": 16, "num_v_heads": 32, "head_k_dim": 128}
    rules = ["chunk_gated_delta_rule", "fused_recurrent_gated_delta_rule"]
    rows = [
        {"kernel_source": kernel, "batch_size": 1, "seq_len": 1, **heads, "latency": 0.01}
        for kernel in (*rules, "causal_conv1d_fn")
    ]
    write_table(tmp_path / "package", "gdn_perf", rows)
    command("import", "aiconfigurator", tmp_path / "package")
    answer = client.get("/api/v1/contracts/gated-delta-rule/reported", {"hardware": "B200"}).json()
    assert sorted(row["kernel"] for row in answer["results"]) == rules


def test_a_search_for_what_is_not_measured_says_how_to_measure_it(search):
    expected = {
        "gemm m=48 n=5120 k=2048": ("gemm", {"m": 48, "n": 5120, "k": 2048}, None),
        "fp16 matmul 48x5120x2048 on A100": ("gemm", {"n": 5120, "dtype": "fp16"}, "NVIDIA A100"),
        "fp8 gemm k=512 on L40S": ("gemm-fp8", {"k": 512}, "NVIDIA L40S"),
    }
    for text, (contract, axes, gpu) in expected.items():
        offer = search(text)["toMeasure"]
        assert (offer["contract"]["slug"], offer["gpu"]) == (contract, gpu), text
        assert axes.items() <= offer["case"].items(), text
    assert search("gemm m=1000000 n=1000000")["toMeasure"]["formPath"] is None
    assert search("gemm")["toMeasure"]["contract"]["slug"] == "gemm"
    for text in ("gemm on MI300X", "gemm vocab=8", "zzz on A100"):
        assert search(text)["toMeasure"] is None, text
