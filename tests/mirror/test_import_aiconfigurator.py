import shutil
import sys

import pytest

from catalog.models import Blob
from evidence.models import ReportedTable, Run
from mirror.contracts import load_contracts
from mirror.fetch.request import Request
from mirror.importing import run_import
from tests.helpers.contracts import copy_contract, made_up, write_results
from tests.helpers.reported_tables import gemm_row, write_package, write_table
from tests.mirror.test_export import elsewhere

IMPORT = ("import", "aiconfigurator")
SHAPE = {"m": 16, "n": 4096, "k": 4096}


@pytest.fixture
def package(tmp_path):
    return write_package(tmp_path / "package")


@pytest.fixture
def ask(db, client, tmp_path):
    def ask(contract="gemm", **query):
        if not (tmp_path / "contracts" / contract).exists():
            copy_contract(tmp_path / "contracts", contract)
            load_contracts(tmp_path / "contracts")
        return client.get(f"/api/v1/contracts/{contract}/reported", query).json()

    return ask


def times(rows, *keys):
    return [(*(row[key] for key in keys), row["latencyNs"]) for row in rows]


def test_a_wheel_is_stored_as_tables_and_adds_nothing_the_second_time(command, package, tmp_path):
    (package / "aiconfigurator_core-9.9.dist-info").mkdir()
    (package / "aiconfigurator_core-9.9.dist-info/METADATA").write_text("")
    archive = shutil.make_archive(tmp_path / "made", "zip", package)
    report = command(*IMPORT, shutil.move(archive, tmp_path / "core.whl"))
    assert (report["added"]["reported_tables"], report["revision"]) == (3, "9.9")
    skipped = {one["name"]: (one["rows"], one["reason"][:16]) for one in report["skippedTables"]}
    assert skipped == {"gemm_perf": (12, "no contract clai"), "nccl_perf": (3, "it times communi")}
    assert not Run.objects.exists()
    again = command(*IMPORT, package)
    assert not any(again["added"].values()) and not any(again["updated"].values())


def test_the_installed_package_is_the_default_and_a_changed_file_replaces_its_table(
    command, package, monkeypatch, ask
):
    monkeypatch.syspath_prepend(package)
    command(*IMPORT)
    assert times(ask(hardware="H100")["results"]) == [(15300,)]
    write_table(package, "gemm_perf", [gemm_row(16, 0.016), gemm_row(32, 0.0)], "h100_sxm")
    report = command(*IMPORT)
    assert "1 row without a time" in report["warnings"][0]
    assert times(ask(hardware="H100")["results"]) == [(16000,)]


def test_a_plan_shows_a_reported_time_and_leaves_it_out_of_its_sum(command, package, ask, client):
    command(*IMPORT, package)
    ask()
    plan = client.get("/api/v1/models/llama-3.1-8b?hardware=B200&batch=16").json()
    (row,) = [one for one in plan["operations"] if one["reported"]]
    assert (row["role"], row["stepNs"], plan["total"]["bestNs"]) == ("Attention output", None, None)
    assert times([row["reported"]], "engine") == [("vLLM", 11000)]
    page = client.get("/models/llama-3.1-8b?hardware=B200&batch=16").text
    assert f"reported for vLLM {row['reported']['version']}" in page


def test_a_lookup_shows_engines_sizes_gpus_and_formats(command, package, ask):
    command(*IMPORT, package)
    found = ask(hardware="B200", **SHAPE)
    assert times(found["results"], "engine") == [("vLLM", 11000), ("TensorRT-LLM", 15000)]
    first, focus = found["results"][0], found["focus"]
    assert (first["evidence"], first["adapter"]["slug"]) == ("reported", "gemm-pytorch")
    assert "Apache-2.0" in first["credit"]
    assert first["command"] == (
        "kernelproof bench gemm --case m=16,n=4096,k=4096,dtype=bf16 --library pytorch --mode graph"
    )
    assert [one["model"] for one in found["devices"]] == ["NVIDIA B200", "NVIDIA H100"]
    assert focus["choices"] == {"m": [1, 16, 32, 64, 128], "n": [4096, 65536], "k": [4096]}
    assert [one["case"]["m"] for one in focus["bySize"]] == [1, 16, 16, 32, 64, 128]
    assert times(focus["byHardware"], "hardware")[-1] == ("NVIDIA H100", 15300)
    assert times(focus["byFormat"], "numberFormat")[0] == ("fp8", 8000)
    assert times(ask("gemm-fp8")["results"], "kernel") == [("Cutlass", 8000)]
    absent = ask(hardware="B200", m=60, n=4096)
    assert (absent["results"], absent["focus"]["case"]["m"]) == ([], 64)
    # Only one of the two engines has this shape.
    assert ask(hardware="B200", n=65536)["focus"]["choices"]["m"] == [1]
    assert ask(dtype="fp16")["results"] == []
    assert [ask(m="many")["status"], ask(hardware="Z9")["status"]] == [400, 404]


def test_rows_are_doubted_and_repeats_give_their_median(command, package, ask):
    command(*IMPORT, package)
    rows = ask(hardware="B200", numberFormat="all")["results"]
    doubted = {one["latencyNs"]: d["code"] for one in rows for d in one["doubts"]}
    assert doubted == {
        20_000: "below_floor",
        200_000: "far_from_neighbours",
        150_000: "far_from_bfloat16",
        13_000: "repeats_disagree",
    }
    assert times(ask(m=64)["results"], "repeats", "spread") == [(3, 4.167, 13_000)]


def test_our_time_stands_beside_the_same_kernel_case_and_card(
    command, package, ask, client, tmp_path
):
    contract, case = copy_contract(tmp_path / "contracts", "gemm"), SHAPE | {"dtype": "bf16"}
    ours = [("pytorch", 15_000, "graph"), ("pytorch", 9000, "device"), ("tilegym", 8000, "graph")]
    gpu = "NVIDIA H100 80GB HBM3"
    write_results(contract, [made_up(contract, a, case, ns, m, gpu=gpu) for a, ns, m in ours])
    load_contracts(tmp_path / "contracts")
    command(*IMPORT, package)
    beside = [(one["hardware"], one["measured"]) for one in ask()["results"] if one["measured"]]
    assert [(gpu, one["ratio"]) for gpu, one in beside] == [("NVIDIA H100", 1.02)]
    summary = client.get("/api/v1/reported").json()
    assert (summary["rows"], summary["repeatedRows"]) == (10, 2)
    assert (summary["agreement"]["pairs"], summary["agreement"]["within3Percent"]) == (1, 1)


def test_experts_and_caches_are_restated_on_our_axes(command, ask, tmp_path):
    experts = {"kernel_source": "fused", "moe_dtype": "bfloat16", "num_tokens": 8, "latency": 0.1}
    experts |= {"hidden_size": 2048, "inter_size": 768, "topk": 8, "num_experts": 128}
    experts |= {"moe_tp_size": 2, "moe_ep_size": 1, "distribution": "balanced"}
    write_table(
        tmp_path, "moe_perf", [experts, experts | {"moe_ep_size": 2}, experts | {"topk": 22}]
    )
    decode = {"kernel_source": "fa3", "attn_dtype": "bfloat16", "kv_cache_dtype": "bfloat16"}
    decode |= {"batch_size": 2, "isl": 1, "step": 127, "num_heads": 8, "num_key_value_heads": 2}
    decode |= {"head_dim": 64, "window_size": 0, "latency": 0.01}
    rows = [decode, decode | {"window_size": 128}, decode | {"kv_cache_dtype": "fp8"}]
    write_table(tmp_path, "generation_attention_perf", rows, engine="sglang")
    command(*IMPORT, tmp_path)
    (row,) = ask("moe")["results"]
    assert (row["case"]["intermediate"], row["conditions"]["moe_tp_size"]) == (384, 2)
    (row,) = ask("attention-decode")["results"]
    assert [*row["case"].values()] == [2, 128, 8, 2, 64, 1, "equal", 0, "none", "same", "bf16"]


@pytest.mark.parametrize("fault", ["column", "type", "bytes", "place"])
def test_a_changed_layout_names_the_file_and_stores_nothing(failure, package, fault):
    row = gemm_row(1, 0.01) | ({"m": "few"} if fault == "type" else {})
    if fault == "column":
        row["rows"] = row.pop("m")
    path = write_table(package, "gemm_perf", [row], "h100_sxm", "sglang")
    if fault == "bytes":
        path.write_bytes(path.read_bytes()[:-20])
    if fault == "place":
        path = path.rename(path.parent.parent / path.name)
    assert str(path.relative_to(package)) in failure(*IMPORT, package)
    assert not ReportedTable.objects.exists() and not Blob.objects.exists()


def test_an_import_that_fails_at_its_end_leaves_the_old_tables(command, package, tmp_path):
    command(*IMPORT, package)
    before = list(ReportedTable.objects.values()), Blob.objects.count()
    write_table(package, "gemm_perf", [gemm_row(16, 0.016)], "h100_sxm")

    def interrupt(report):
        assert report.updated["reported_tables"] == 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_import("aiconfigurator", Request(str(package), tmp_path), interrupt)
    assert (list(ReportedTable.objects.values()), Blob.objects.count()) == before


def test_a_whole_copy_restores_the_tables_and_verify_checks_them(
    command, failure, package, ask, tmp_path
):
    with elsewhere():
        command(*IMPORT, package)
        before = ask(hardware="B200")
        command("export", tmp_path / "whole.zst", "--whole")
    command("import", "kernelproof", tmp_path / "whole.zst", "--restore")
    assert ask(hardware="B200") == before
    command("verify")
    Blob.objects.filter(pk=ReportedTable.objects.earliest("pk").blob_id).update(content=b"other")
    assert failure("verify")


def test_without_the_extra_the_routes_say_what_to_install(
    command, failure, package, ask, monkeypatch
):
    command(*IMPORT, package)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    found = ask(hardware="B200")
    assert (found["results"], found["focus"]) == ([], None)
    assert "pip install pyarrow" in found["unavailable"]
    assert "pip install pyarrow" in failure(*IMPORT, package)
