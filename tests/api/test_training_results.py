"""The training pass in a catalog: its own cohorts, memory, search, and what Liger reports."""

import msgspec
import pytest

from catalog.contracts import stored_contract
from catalog.models import Hardware, Implementation
from evidence.ranking.gradients import proven_under_gradients
from kernelproof.client.copies import Dossier, requirements_of
from kernelproof.management.commands.search import _lines
from mirror.contracts import load_contracts
from search.grammar import parse
from tests.helpers.contracts import GPU, copy_contract, made_up, made_up_edges, write_results
from tests.mirror.test_import_liger import MEMORY, csv_text

NAME = "linear-cross-entropy"
SHORT = {"tokens": 4096, "hidden": 4096, "vocab": 128256, "dtype": "bf16"}
LONG = SHORT | {"tokens": 16384}
GIB = 2**30
# Made-up milliseconds and gibibytes.
TRAINED = {
    "pytorch": (50, 12),
    "torch-compile": (40, 3),
    "liger": (70, 1.25),
    "liger-large-chunks": (45, 1.75),
    "fla": (200, 1.5),
    "cut-cross-entropy": (150, 1),
}


def with_peak(result, gibibytes):
    result["cases"][0]["peakBytes"] = int(gibibytes * GIB)
    return result


@pytest.fixture
def loaded(db, tmp_path):
    forward = copy_contract(tmp_path / "contracts", NAME)
    training = forward.in_pass("training")
    results = [
        with_peak(made_up(forward, "pytorch", SHORT, 9e6), 5),
        with_peak(made_up(forward, "fla", SHORT, 8e6), 2),
        made_up(training, "quack", SHORT, "incorrect_numerical"),
        made_up_edges(training, "quack"),
        made_up_edges(training, "fla", {"long_prompt": "wrong"}),
        *(made_up_edges(training, name) for name in TRAINED if name != "fla"),
        *(
            with_peak(made_up(training, name, case, milliseconds * 1e6), gibibytes)
            for name, (milliseconds, gibibytes) in TRAINED.items()
            for case in (SHORT, LONG)
        ),
    ]
    write_results(forward, results)
    assert load_contracts(tmp_path / "contracts").skips == []
    return forward


def test_a_pass_without_times_shows_its_edge_cases_and_leads_to_the_other(
    command, tmp_path, client
):
    forward = copy_contract(tmp_path, NAME)
    training = forward.in_pass("training")
    times = [made_up(training, name, SHORT, 1e6) for name in ("liger", "liger-large-chunks")]
    write_results(forward, [*times, made_up_edges(forward, "fla", {"strided_rows": "wrong"})])
    load_contracts(tmp_path)
    grid = client.get(f"/api/v1/contracts/{NAME}").json()
    assert (grid["hardware"]["model"], grid["hardware"]["modes"]) == (GPU, [])
    outcomes = {row["name"]: row["outcomes"] for row in grid["edgeCases"]}
    assert outcomes["strided_rows"] == {f"{NAME}-fla": "wrong"}
    page = client.get(f"/contracts/{NAME}").text
    assert "/edge-cases/strided_rows" in page and "The training pass has times" in page
    page = client.get(f"/contracts/{NAME}", {"pass": "training"}).text
    assert 'data-name="Liger Kernel, large chunks"' in page
    answer = client.get("/api/v1/search?q=linear cross entropy").json()
    assert "has checked times for training" in answer["hints"][0]
    assert answer["toMeasure"]["command"].startswith(f"kernelproof bench {NAME} --case ")
    (table := tmp_path / "times.csv").write_text(
        csv_text({"kernel_name": "fused_linear_cross_entropy"})
    )
    command("import", "liger", table)
    hints = client.get("/api/v1/search?q=linear cross entropy").json()["hints"]
    assert "has checked times for training" in hints[0]


def test_search_offers_untimed_kernels_by_their_outcomes_in_that_pass(db, tmp_path, client):
    forward = copy_contract(tmp_path, NAME)
    training = forward.in_pass("training")
    reports = [made_up_edges(forward, name) for name in ("fla", "pytorch")]
    reports += [made_up_edges(training, "fla", {"repeatable_bits": "wrong"})]
    write_results(forward, [*reports, made_up_edges(training, "liger")])
    load_contracts(tmp_path)
    for words, adapters in {
        "deterministic": {"fla", "pytorch"},
        "deterministic training": {"liger"},
        "deterministic training on A100": set(),
        "deterministic training under 2 GB": set(),
    }.items():
        answer = client.get("/api/v1/search", {"q": f"linear cross entropy {words}"}).json()
        offered = {row["implementation"]["slug"] for row in answer["groups"]["supportedUnmeasured"]}
        assert offered == {f"{NAME}-{one}" for one in adapters}, words


def test_a_kernel_tells_its_faults_in_both_passes_and_a_copy_is_pinned(db, tmp_path, client):
    forward = copy_contract(tmp_path, NAME)
    training = made_up_edges(forward.in_pass("training"), "fla", {"long_prompt": "wrong"})
    write_results(forward, [made_up_edges(forward, "fla"), training])
    load_contracts(tmp_path)
    answer = client.get(f"/api/v1/implementations/{NAME}-fla?include=source")
    assert [row["pass"] for row in answer.json()["edgeCases"]] == ["forward", "training"]
    (limitation,) = answer.json()["limitations"]
    assert limitation.endswith("it fails long_prompt in training.")
    pinned = requirements_of(msgspec.json.decode(answer.content, type=Dossier))
    assert "fla-core" in {one.partition("==")[0] for one in pinned if "==" in one}
    page = client.get(f"/implementations/{NAME}-fla").text
    assert "In training:" in page and "See its training pass" in page


def test_search_lists_the_kernels_that_lack_a_time_in_the_pass_asked_for(db, tmp_path, client):
    def unmeasured(words):
        answer = client.get("/api/v1/search", {"q": f"cross entropy {words}"}).json()
        return {row["implementation"]["slug"] for row in answer["groups"]["supportedUnmeasured"]}

    forward = copy_contract(tmp_path, "cross-entropy")
    write_results(forward, [made_up(forward, "pytorch", forward.contract.cases([])[0], 1e6)])
    load_contracts(tmp_path)
    differing = unmeasured("backward") - unmeasured(""), unmeasured("") - unmeasured("backward")
    assert {"cross-entropy-pytorch", "cross-entropy-fla-in-place"} <= differing[0]
    assert "cross-entropy-flaggems" in differing[1]


def short(slugs):
    return [slug.removeprefix(f"{NAME}-") for slug in slugs]


def test_each_pass_has_its_own_grid_and_a_wrong_gradient_costs_no_forward_rank(
    loaded, get, command, client
):
    forward, training = (get(f"contracts/{NAME}{query}") for query in ("", "?pass=training"))
    assert (forward["pass"], forward["passes"]) == ("forward", ["forward", "training"])
    ((plain,),) = (sweep["cases"] for sweep in forward["sweeps"])
    assert (short(plain["winners"]), plain["rivals"]) == (["fla"], 2)
    assert [one["peakBytes"] for one in plain["results"]] == [2 * GIB, 5 * GIB]
    assert "liger-large-chunks" not in short(one["slug"] for one in forward["kernels"])

    first, _ = training["sweeps"][0]["cases"]
    assert first["cohortKey"] != plain["cohortKey"]
    assert short(first["unbeaten"]) == [
        *("torch-compile", "liger-large-chunks", "liger", "cut-cross-entropy")
    ]
    unranked = {one["kernel"]: one["status"] for one in first["results"] if not one["rank"]}
    assert unranked == dict.fromkeys([f"{NAME}-fla", f"{NAME}-quack"], "incorrect_numerical")
    assert training["gradients"]["inputs"] == ["x", "weight"]
    assert get("contracts?pass=training")["contracts"][0]["caseCount"] == 2
    edge = get(f"implementations/{NAME}-fla/edge-cases/long_prompt?pass=training")
    assert edge["outcome"] == "wrong"
    assert "torch.autograd.grad(" in edge["script"]
    assert client.get(edge["scriptUrl"]).text == edge["script"]
    (own,) = get(f"implementations/{NAME}-liger-large-chunks")["adapters"]
    assert (own["pass"], len(own["results"])) == ("training", 2)
    command("verify")


def test_only_kernels_that_pass_every_check_of_gradients_are_proven(loaded):
    device = Hardware.objects.get(model=GPU)
    proven = proven_under_gradients(stored_contract(NAME), device.pk)
    slugs = Implementation.objects.filter(pk__in=[pk for pk, _ in proven]).values_list("slug")
    assert {*short(slug for (slug,) in slugs)} == TRAINED.keys() - {"fla"}
    assert {dtype for _, dtype in proven} == {"bf16"}
    assert proven_under_gradients(stored_contract(NAME), device.pk + 1) == set()


def test_an_edit_to_the_training_files_retires_only_training_runs(loaded, get):
    with (loaded.path / "training.py").open("a") as file:
        file.write("# Edited.\n")
    load_contracts(loaded.path.parent)
    assert get(f"contracts/{NAME}")["caseCount"] == 1
    assert get(f"contracts/{NAME}?pass=training")["caseCount"] == 0


def test_a_pass_that_a_contract_lacks_is_refused(db, tmp_path, client):
    load_contracts(copy_contract(tmp_path, "softmax").path)
    for query, words in (("training", "softmax has no training pass"), ("up", "not a valid")):
        response = client.get(f"/api/v1/contracts/softmax?pass={query}")
        assert (response.status_code, words in response.text) == (400, True)


@pytest.mark.parametrize(
    ("words", "stated_pass", "best", "shipped"),
    [
        ("", "forward", "fla", "fla"),
        ("training", "training", "torch-compile", "torch-compile"),
        ("backward", "training", "torch-compile", "torch-compile"),
        ("for training under 2 GB", "training", "liger-large-chunks", "liger-large-chunks"),
        # Cut Cross-Entropy's licence is not a permissive one.
        ("training with the least memory", "training", "cut-cross-entropy", "liger"),
    ],
)
def test_search_answers_in_the_pass_and_the_memory_asked_for(
    loaded, get, words, stated_pass, best, shipped
):
    answer = get(f"search?q=linear cross entropy {words}")
    picks = (answer[key]["implementation"]["slug"] for key in ("bestEligible", "bestDeployable"))
    assert (answer["cohort"]["pass"], *short(picks)) == (stated_pass, best, shipped)
    is_labelled = any(line.startswith("Least memory") for line in _lines(answer, ""))
    assert is_labelled == ("least" in words)
    assert any(" ms and " in line and "iB on " in line for line in _lines(answer, ""))
    if "GB" in words:
        assert answer["bestEligible"]["warnings"][0].endswith("It holds 3.00 GiB.")


def test_a_forward_search_never_takes_a_training_time_and_says_what_is_too_large(loaded, get):
    answer = get("search?q=linear cross entropy tokens=16384")
    assert answer["bestEligible"] is None
    assert [row["primary"]["value"] for row in answer["nearest"]["cases"]] == [8e6]
    assert "Add `training`" in get("search?q=linear cross entropy least memory")["hints"][0]
    answer = get("search?q=linear cross entropy training under 500 MB")
    assert answer["bestEligible"] is None
    assert "Its peak memory is 3.00 GiB" in answer["excluded"][0]["reasons"][0]["reason"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("rmsnorm under 2 GB", "2GB"),
        ("rmsnorm that uses less than 1.5GiB of memory", "1.5GiB"),
        ("rmsnorm, peak memory <= 512 MB", "512MB"),
        ("rmsnorm that fits in 8gb", "8gb"),
        ("rmsnorm 2 GB or less", "2GB"),
        ("rmsnorm memory:<2GB", "<2GB"),
        ("rmsnorm with the lowest peak memory", "least"),
        ("low-memory rmsnorm", "least"),
        ("rmsnorm on H100 80GB", None),
        ("memory-efficient attention", None),
    ],
)
def test_words_about_memory(text, value):
    query = parse(text)
    assert query.wanted("memory") == ([value] if value else [])
    assert not query.sizes and not query.hints


def test_ligers_rows_stay_apart_with_their_pass_and_memory(loaded, get, client, command, tmp_path):
    full = {"kernel_name": "fused_linear_cross_entropy", "kernel_operation_mode": "full"}
    other_release = {"liger_version": "0.3.0", "y_value_50": "3"}
    rows = [full, full | MEMORY | {"y_value_50": "2"}, full | MEMORY | other_release]
    (tmp_path / "rows.csv").write_text(csv_text(*rows, {"kernel_name": full["kernel_name"]}))
    command("import", "liger", tmp_path / "rows.csv")
    dossier = get(f"contracts/{NAME}?pass=training")
    (row,) = dossier["reportedRuns"]
    assert (row["evidence"], row["peakBytes"]) == ("reported", 2 * 2**20)
    assert row["workloadSummary"].startswith("forward and backward pass")
    assert get(f"contracts/{NAME}")["reportedRuns"] == []
    theirs = get("search?q=liger-fused-linear-cross-entropy training under 1 GB")
    assert theirs["bestEligible"]["runId"] == row["runId"]

    page = client.get(f"/contracts/{NAME}?pass=training").text
    assert page.count(", unbeaten") == 8
    assert "What Liger reports" in page and "2.00 MiB" in page and "12.0 GiB" in page
