"""A search ends in something usable. Times here are test values, not measurements."""

import pytest

from catalog.db import prepared
from catalog.models import Operation, Workload
from evidence.refresh import refresh
from mirror.contracts import load_contracts
from tests.helpers.contracts import SMALL, load_rmsnorm, made_up, write_results
from tests.helpers.exports import Export, digest_of, id_of
from tests.helpers.upstreams import MIT, write_files
from tests.mirror.test_import_liger import csv_text
from tests.search.test_search import CUDA, definition, names, slugs, solution, spdx, trace

CLOSED = spdx("LicenseRef-Closed")


def for_gpu(document, gpu):
    document["spec"]["target_hardware"] = [gpu]
    return document


def shelf_files():
    """The best-named operations have nothing that may ship, and later matches have."""
    definitions = [
        definition("rmsnorm_h4096", "rmsnorm", 4096),
        definition("fast_path_rmsnorm", "rmsnorm", 4096),
        definition("rmsnorm_backward_h4096", "rmsnorm", 4096),
        definition("gemm_fp8", "gemm", 64, "float8_e4m3fn"),
        definition("deep_gemm", "gemm", 64, "float8_e4m3fn"),
        definition("mla_prefill", "mla_paged", 512),
        definition("mla_decode", "mla_paged_attention", 512),
    ]
    solutions = [
        solution("closed", "rmsnorm_h4096", CLOSED),
        solution("gradient", "rmsnorm_backward_h4096", ""),
        solution("open", "fast_path_rmsnorm", ""),
        solution("plain", "fast_path_rmsnorm", "", "def run(x): ...\n", language="python"),
        for_gpu(solution("amd", "gemm_fp8", CLOSED), "MI300X"),
        for_gpu(solution("deep", "deep_gemm", "", CUDA, "main.cu", "cuda"), "H100"),
        solution("lonely", "mla_prefill", ""),
        solution("lucky", "mla_prefill", "", "def run(x): return x\n", language="python"),
        solution("library", "mla_prefill", spdx("GPL-3.0-only"), language="python"),
    ]
    lonely = trace("lonely", "mla_prefill", 8, 13.6, "H100")
    lonely["evaluation"]["performance"]["speedup_factor"] = 0.5
    crashed = trace("lonely", "mla_prefill", 16, None, "H100")
    crashed["evaluation"]["status"] = "RUNTIME_ERROR"
    wrong = trace("lucky", "mla_prefill", 16, None, "A100")
    wrong["evaluation"]["status"] = "INCORRECT_NUMERICAL"
    quick = trace("open", "fast_path_rmsnorm", 64, 0.02)
    quick["evaluation"]["performance"]["speedup_factor"] = 6.5
    traces = [
        *(trace("closed", "rmsnorm_h4096", batch, 0.01) for batch in (16, 64, 256)),
        trace("gradient", "rmsnorm_backward_h4096", 64, 0.03),
        trace("plain", "fast_path_rmsnorm", 64, 0.05),
        trace("amd", "gemm_fp8", 64, 0.05, "MI300X"),
        trace("library", "mla_prefill", 8, 0.1),
        *(quick, lonely, crashed, wrong, trace("lucky", "mla_prefill", 8, 20, "A100")),
    ]
    files = {f"definitions/{d['name']}.json": d for d in definitions}
    files |= {f"solutions/{s['name']}.json": s for s in solutions}
    return files | {"traces/all.jsonl": traces, "LICENSE": MIT}


@pytest.fixture
def ask(db, client):
    return lambda text, **more: client.get("/api/v1/search", {"q": text, **more}).json()


@pytest.fixture
def search(command, tmp_path, ask):
    report = command("import", "flashinfer-trace", write_files(tmp_path / "set", shelf_files()))
    assert report["skips"] == []
    return ask


@pytest.mark.parametrize("limit", [1, 10])
def test_a_later_match_answers_where_the_first_cannot(search, limit):
    answer = search("bf16 RMSNorm with hidden size 4096 that I may ship", limit=limit)
    assert (slugs(answer)[0], answer["operation"]["slug"]) == ("rmsnorm-h4096", "fast-path-rmsnorm")
    assert "has no usable answer" in answer["hints"][0]
    best = answer["bestDeployable"]
    assert best["summary"] == "It beat plain, which takes 2.50 times as long."
    assert (best["referenceSpeedup"], best["warnings"]) == (6.5, [])


def test_an_operation_that_is_named_is_never_swapped(search):
    answer = search("rmsnorm-h4096 may ship")
    assert (answer["operation"]["slug"], answer["bestEligible"]) == ("rmsnorm-h4096", None)


def test_an_unmeasured_kernel_that_declares_the_gpu_is_the_last_resort(search):
    answer = search("fp8 GEMM for H100 that I may ship")
    assert (answer["operation"]["slug"], answer["bestEligible"]) == ("deep-gemm", None)
    assert names(answer["groups"]["supportedUnmeasured"]) == ["deep"]
    assert slugs(search("gemm gpu:H100")) == ["deep-gemm"]
    assert search("fp8 GEMM for A100 that I may ship")["groups"]["supportedUnmeasured"] == []


def test_a_kernel_that_was_reported_wrong_on_another_workload_is_not_offered(search):
    answer = search("mla prefill A100")
    assert (answer["bestEligible"], answer["bestDeployable"]) == (None, None)
    assert [reason["code"] for reason in answer["excluded"][0]["reasons"]] == ["WRONG_ELSEWHERE"]
    assert "lucky" not in names(answer["groups"]["supportedUnmeasured"])


def test_the_first_of_one_is_not_called_fastest_and_its_faults_are_told(search, client):
    text = "mla prefill H100 bf16 may ship"
    best = search(text)["bestDeployable"]
    assert best["rivals"] == {"beaten": 0, "tied": 0, "faster": 0, "runnerUp": None}
    far_behind, failed, slow = best["warnings"]
    assert "136 times as long as library" in far_behind
    assert (failed, slow) == (
        "It failed 1 other run: runtime error.",
        "It takes 2.00 times as long as the problem's reference.",
    )
    assert "Fastest" not in client.get("/search", {"q": text}).text


@pytest.mark.parametrize(
    "text",
    [
        *("", "rmsnorm", "gemm H100", "mla may ship", "4096", "rmsnorm-h4096", "mla rmsnorm"),
        *("gpu:H100", "language:triton", "license:permissive arch:sm_100", "-gpu:B200"),
        "trust:reported",
    ],
)
def test_a_facet_opens_as_many_as_it_says_and_can_be_removed(search, text):
    answer = search(text)
    values = [value for facet in answer["facets"] for value in facet["values"]]
    assert values
    for value in values:
        narrowed = search(value["query"])
        assert narrowed["matchCount"] == value["operations"], value
        assert narrowed["chosenFilters"][-1]["query"] == text


def test_a_filter_in_plain_words_is_removed_with_the_words_before_it(search):
    chosen = search("fp8 GEMM on an NVIDIA H100 not triton that I may ship")["chosenFilters"]
    assert {one["text"]: one["query"] for one in chosen} == {
        "dtype:fp8": "GEMM on an H100 not triton that I may ship",
        "gpu:H100": "fp8 GEMM not triton that I may ship",
        "-language:triton": "fp8 GEMM on an H100 that I may ship",
        "license:permissive": "fp8 GEMM on an H100 not triton",
    }


def test_any_number_of_matches_is_ordered_and_counted(search, monkeypatch):
    whole = search("H100 may ship")
    monkeypatch.setattr("search.matching.LIST_LENGTHS", prepared.LIST_LENGTHS[:2])
    in_ones = search("H100 may ship")
    assert (slugs(in_ones), in_ones["facets"]) == (slugs(whole), whole["facets"])
    assert slugs(whole)[0] == "mla-prefill"


def test_a_neighbour_comes_with_the_search_that_finds_it(search):
    nearest = search("rmsnorm-h4096 on B200 with batch size 100")["nearest"]
    for side, size in (("below", 64), ("above", 256)):
        best = search(nearest[side]["query"])["bestEligible"]
        assert (best["runId"], nearest[side]["value"]) == (nearest[side]["head"]["runId"], size)


def test_twin_families_are_one_under_either_name(search, client):
    assert set(Operation.objects.filter(slug__startswith="mla").values_list("family")) == {
        ("mla-paged",)
    }
    for name in ("mla-paged", "mla-paged-attention"):
        assert search(f"family:{name}")["matchCount"] == 2
        assert client.get("/api/v1/operations", {"family": name}).json()["total"] == 2


def test_an_axis_is_found_under_each_of_its_names(command, ask, tmp_path):
    rows = [
        {"kernel_name": "fused_rms_norm", "x_name": "hidden_size", "x_value": "2048"},
        {"kernel_name": "fused_rms_norm", "x_name": "H", "x_value": "4096"},
        {"kernel_name": "tiled_rms_norm", "x_name": "H", "x_value": "4096"},
        {"kernel_name": "another_rms_norm", "x_name": "H", "x_value": "1024"},
    ]
    command("import", "liger", write_files(tmp_path, {"a.csv": csv_text(*rows)}) / "a.csv")
    answer = ask("rmsnorm hidden size 4096")
    assert slugs(answer)[0] == "liger-fused-rms-norm"
    assert "H=4096" in answer["bestEligible"]["workloadSummary"]


def test_a_submitted_kernel_is_found_by_its_name(measurable, writer, ask):
    for name in ("my-kernel", "warp-wizard", "add"):
        author = writer(f"author-of-{name}")
        files = [{"path": "kernel.py", "content": "def custom_kernel(data): ...\n"}]
        body = {"name": name, "operation": "gpumode-add", "license": "MIT", "files": files}
        assert author("submissions", body | {"language": "python"}).json().get("detail") is None
    for text, name in (
        ("My Kernel", "my-kernel v1"),
        ("warp-wizard", "warp-wizard v1"),
        ("warp wizard v1", "warp-wizard v1"),
        ("add", "add v1"),
    ):
        answer = ask(text)
        assert (names(answer["implementations"]), answer["hints"]) == ([name], []), text


def test_workloads_of_one_label_say_what_differs(load):
    export = Export()

    def add(name, pages):
        spec = {"axes": {"batch": 1, "pages": pages}, "tensors": {"q": {"shape": [1, 8]}}}
        identity = {"operationId": id_of("gpumode-add"), "workloadDigest": digest_of(name)}
        document = {"kind": "WorkloadCase", "spec": spec}
        export.add("workloads", name, **identity, shapeSummary="[1, 8]", manifest=document)

    def labels():
        load(export)
        refresh()
        return list(Workload.objects.order_by("pk").values_list("label", flat=True))[1:]

    add("a", 5)
    assert labels() == ["[1, 8]"]
    add("b", 7)
    assert labels() == ["[1, 8] · with pages=5", "[1, 8] · with pages=7"]
    add("c", 7)
    assert labels()[1:] == [f"[1, 8] · with pages=7, inputs {digest_of(n)[-6:]}" for n in "bc"]


@pytest.fixture
def contract(search, tmp_path):
    return load_rmsnorm(tmp_path / "contracts")


def test_a_contract_answers_first_in_one_mode_with_its_librarys_install_line(contract, search):
    def best(text):
        answer = search(f"bf16 rmsnorm with hidden size 4096 {text}")
        assert (answer["operation"]["slug"], answer["hints"]) == ("contract-rmsnorm", [])
        times = [row["primary"]["value"] for row in answer["groups"]["exact"]]
        return answer["bestDeployable"], answer["cohort"]["mode"], times

    row, mode, times = best("batch 1")
    assert (row["library"]["name"], mode, times) == ("FlashInfer", "device", [2000, 4000, 6000])
    assert row["command"].startswith("pip install flashinfer")
    assert best("in a CUDA graph")[1:] == ("graph", [9000])
    assert best("8192 tokens")[0]["summary"].endswith("It ties with 1 other.")
    assert search("rmsnorm eager")["bestEligible"] is None
    (own,) = search("rmsnorm-kernelproof")["implementations"]
    assert " && kernelproof vendor rmsnorm-kernelproof " in own["command"]


def test_a_contracts_times_are_the_nearest_unless_others_are_of_a_closer_gpu(
    contract, search, command, tmp_path
):
    files = {
        "definitions/a.json": definition("rmsnorm_h5120", "rmsnorm", 5120),
        "definitions/b.json": definition("rmsnorm_h7168", "rmsnorm", 7168),
        "solutions/b.json": for_gpu(solution("radeon", "rmsnorm_h7168", ""), "MI300X"),
        "traces/b.jsonl": [trace("radeon", "rmsnorm_h7168", 8, 13.6, "MI300X")],
    }
    command("import", "flashinfer-trace", write_files(tmp_path / "more", files))
    write_results(contract, [made_up(contract, "liger", SMALL | {"hidden": 7168}, 7000)])
    load_contracts(contract.path.parent)
    expected = {
        "5120 on A100": "contract-rmsnorm",
        "7168 on A100": "contract-rmsnorm",
        "7168 on MI355X": "rmsnorm-h7168",
    }
    for words, slug in expected.items():
        answer = search(f"rmsnorm hidden {words}")
        assert (answer["operation"]["slug"], bool(answer["nearest"])) == (slug, True), words


def test_a_case_that_is_timed_only_in_a_graph_is_found_without_asking_for_that(
    contract, search, client
):
    write_results(contract, [made_up(contract, "liger", SMALL | {"hidden": 5120}, 7000, "graph")])
    load_contracts(contract.path.parent)
    assert search("rmsnorm hidden 5120")["cohort"]["mode"] == "graph"
    assert search("rmsnorm hidden 5120 mode:device")["bestEligible"] is None
    nearest = search("rmsnorm hidden 5120 on A100")["nearest"]["cases"][0]
    assert [one["field"] for one in nearest["mismatches"]] == ["gpu"]
    for text, shown in {"": "graph", " mode:device": "device"}.items():
        page = client.get("/search", {"q": f"rmsnorm hidden 4096{text}", "mode": "graph"}).text
        assert f"Times are in the <code>{shown}</code> mode" in page


def test_a_contract_yields_where_it_has_no_such_case(contract, search):
    assert search("rmsnorm on B200")["operation"]["slug"] == "rmsnorm-h4096"
    assert search("rmsnorm backward")["operation"]["slug"] == "rmsnorm-backward-h4096"
    between = search("rmsnorm 100 tokens")["nearest"]
    assert (between["below"]["value"], between["above"]["value"]) == (1, 8192)


def test_what_a_contract_has_replaced_is_not_offered(contract, search):
    def edit(path):
        with (contract.path / path).open("a") as file:
            file.write("# Edited.\n")
        load_contracts(contract.path.parent)
        return search("contract-rmsnorm tokens=1")

    answer = edit("adapters/flashinfer.py")
    assert (answer["bestEligible"]["primary"]["value"], answer["excluded"]) == (4000, [])
    assert edit("reference.py")["bestEligible"] is None


def test_our_case_in_a_graph_comes_before_a_reported_time(contract, search):
    case = SMALL | {"tokens": 64}
    assert search("rmsnorm 64 4096")["bestEligible"]["evidence"] == "reported"
    write_results(contract, [made_up(contract, "liger", case, 7000, "graph")])
    load_contracts(contract.path.parent)
    assert search("rmsnorm 64 4096")["operation"]["slug"] == "contract-rmsnorm"


def test_an_answer_names_the_rivals_that_are_timed_only_in_a_graph(contract, search):
    write_results(contract, [made_up(contract, "vllm", SMALL, 1000, "graph")])
    load_contracts(contract.path.parent)
    (hint,) = search("rmsnorm tokens=1")["hints"]
    assert "only in `graph` mode, and perhaps faster: vLLM" in hint
    assert search("rmsnorm tokens=1 graph")["hints"] == []
