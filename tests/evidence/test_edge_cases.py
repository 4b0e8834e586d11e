"""Ranks, recommendations, search, packages and exports follow the stored edge cases."""

import pytest
from django.db import transaction

from catalog.models import Implementation, Operation, Takedown
from contests.folders import read_folder
from contests.saved import save_results
from evidence.models import EdgeReportFile
from evidence.withholding import WITHHELD
from mirror.contracts import load_contracts
from mirror.exports.writing import exported_rows
from tests.helpers.contracts import GPU, LARGE, SMALL, copy_contract, made_up, made_up_edges
from tests.mirror.test_import_liger import checkout  # noqa: F401

SETTING = {"hardware": GPU, "mode": "device"}
TIMES_NS = {"flashinfer": 2000, "liger": 4000, "pytorch": 6000}
OWN = '''
OPTIONAL = {"padding": "tokens > 1"}
def zeros(x):
    """Zeros."""
    return {"x": x * 0}
def padding(x):
    """Padding."""
    return {"x": x * 2}
'''


@pytest.fixture
def contract(db, tmp_path):
    folder = copy_contract(tmp_path).path
    (folder / "edge_cases.py").write_text(OWN)
    found = read_folder(folder)
    times = [made_up(found, a, c, ns) for a, ns in TIMES_NS.items() for c in (SMALL, LARGE)]
    save_results(folder, times)
    load_contracts(tmp_path)
    return found


@pytest.fixture
def report(contract):
    def add(*arguments, **options):
        save_results(contract.path, [made_up_edges(contract, *arguments, **options)])
        assert load_contracts(contract.path).skips == []

    return add


def small_case(client):
    grid = client.get("/api/v1/contracts/rmsnorm", SETTING).json()
    return next(c for sweep in grid["sweeps"] for c in sweep["cases"] if c["case"] == SMALL)


def cell(client, adapter):
    return next(c for c in small_case(client)["results"] if c["kernel"] == f"rmsnorm-{adapter}")


def search(client, words=""):
    return client.get("/api/v1/search", {"q": f"rmsnorm tokens=1 hidden=4096 {words}"}).json()


def dispatch(client):
    return client.get("/api/v1/contracts/rmsnorm/dispatch", SETTING).json()


def recommended(client):
    """Return the adapter and the limits that the grid, search, a plan and a package all state."""
    plan = client.get("/api/v1/models/llama-3.1-8b", SETTING).json()
    answers = [
        small_case(client)["recommended"],
        dispatch(client)["rows"][0]["kernels"][0],
        (found := search(client)["bestDeployable"]) | {"kernel": found["implementation"]["slug"]},
        next(r["best"] | {"kernel": r["best"]["slug"]} for r in plan["operations"] if r["best"]),
    ]
    stated = [[a[key] for key in ("kernel", "proven", "limits", "limitsSummary")] for a in answers]
    assert stated == stated[:1] * 4
    return stated[0]


def test_an_unproven_result_says_so_and_yields(client, report):
    unproven = "It has not been through all the required edge cases."
    assert recommended(client) == ["rmsnorm-flashinfer", False, [], unproven]
    report("flashinfer", dtype="fp16")
    report("flashinfer", gpu="Imaginary G2")
    report("flashinfer", version="0.9")
    report("flashinfer", {"zeros": "not_tried"})
    report("liger", {"strided_rows": "wrong", "zeros": "refused"})
    assert recommended(client) == [
        "rmsnorm-liger",
        True,
        [{"name": "strided_rows", "outcome": "wrong"}, {"name": "zeros", "outcome": "refused"}],
        "Of the edge cases, it is wrong on strided_rows; refuses zeros.",
    ]
    assert unproven in search(client)["bestDeployable"]["warnings"][0]
    assert dispatch(client)["rows"][0]["passedOver"][0]["reason"] == unproven
    report("flashinfer")
    assert recommended(client) == ["rmsnorm-flashinfer", True, [], None]


@pytest.mark.parametrize(
    ("outcome", "status"), [("wrong", "incorrect_numerical"), ("crashed", "runtime_error")]
)
def test_a_required_failure_unranks_until_a_release_mends_it(
    client, contract, report, outcome, status
):
    report("flashinfer", {"zeros": outcome}, gpu="Imaginary G2")
    report("flashinfer")
    shown = cell(client, "flashinfer")
    assert (shown["status"], shown["rank"], shown["medianNs"]) == (status, None, 2000)
    assert shown["reason"] == "On the edge case zeros: A made-up reason."
    run = client.get(f"/api/v1/runs/{shown['runId']}").json()
    assert run["run"]["status"] == "passed"
    assert run["cohort"]["ineligibleReasons"] == ["FAILED_EDGE_CASE"]
    kernel = client.get("/api/v1/implementations/rmsnorm-flashinfer").json()
    assert [one["status"] for one in kernel["failedRuns"]] == [status]

    save_results(contract.path, [made_up(contract, "flashinfer", SMALL, 2100, version="2.0")])
    load_contracts(contract.path)
    assert cell(client, "flashinfer")["status"] == status
    report("flashinfer", version="2.0")
    assert cell(client, "flashinfer")["rank"] == 1


def test_an_edited_edge_case_drops_its_outcomes_and_no_time(client, contract, report):
    report("flashinfer", {"zeros": "wrong"})
    (contract.path / "edge_cases.py").write_text(edited := OWN.replace("x * 0", "x - x"))
    load_contracts(contract.path)
    assert recommended(client)[:2] == ["rmsnorm-flashinfer", False]
    problem = Operation.objects.get(slug="contract-rmsnorm").current_problem()
    assert problem.for_runner().files["edge_cases.py"].decode() == edited


def test_a_hint_names_no_faster_kernel_that_fails_what_was_asked(client, contract, report):
    save_results(contract.path, [made_up(contract, "fla", SMALL, 1000, "graph")])
    report("fla", {"strided_rows": "wrong"})
    report("pytorch")
    assert "perhaps faster: FLA" in " ".join(search(client)["hints"])
    answer = search(client, "strided")
    assert (bool(answer["bestEligible"]), answer["hints"]) == (True, [])


@pytest.mark.parametrize("is_imported_first", [True, False])
def test_a_librarys_reported_kernel_is_not_offered_while_its_adapter_fails(
    client,
    report,
    command,
    is_imported_first,
    checkout,  # noqa: F811
):
    def passed_over():
        command("verify")
        answer = client.get("/api/v1/search?q=op:liger-rms-norm").json()
        # Its kernel in another language is another kernel.
        assert answer["bestDeployable"]
        return {
            one["implementation"]["name"]: [reason["code"] for reason in one["reasons"]]
            for one in answer["excluded"]
        }

    if is_imported_first:
        command("import", "liger", checkout)
        assert passed_over() == {}
    report("liger", {"zeros": "wrong"})
    command("import", "liger", checkout)
    assert passed_over() == {"liger 0.2.1": ["WRONG_ELSEWHERE"]}
    report("liger", version="2.0")
    assert passed_over() == {}


def test_a_failed_kernel_is_neither_unmeasured_nor_a_fallback(client, report):
    def unmeasured():
        rows = search(client)["groups"]["supportedUnmeasured"]
        return {row["implementation"]["slug"] for row in rows}

    assert "rmsnorm-fla" in unmeasured()
    assert dispatch(client)["fallback"] == "rmsnorm-pytorch"
    report("fla", {"zeros": "wrong"})
    report("pytorch", {"zeros": "crashed"})
    assert not {"rmsnorm-fla", "rmsnorm-pytorch"} & unmeasured()
    assert dispatch(client)["fallback"] is None


def test_a_package_keeps_a_kernel_from_cases_that_may_meet_its_fault(client, contract, report):
    huge = SMALL | {"tokens": 2**20}
    save_results(contract.path, [made_up(contract, a, huge, ns) for a, ns in TIMES_NS.items()])
    report("flashinfer", {"padding": "wrong"})
    report("liger", {"over_2_31_elements": "crashed"})
    report("pytorch")
    rows = dispatch(client)["rows"]
    picks = [row["kernels"][0]["kernel"].removeprefix("rmsnorm-") for row in rows]
    assert picks == ["flashinfer", "liger", "pytorch"]
    assert "padding" in rows[1]["passedOver"][0]["reason"]


def test_search_keeps_only_kernels_that_are_right_on_what_it_asks_for(client, report):
    assert search(client, "deterministic")["bestEligible"] is None
    report("flashinfer", {"repeatable_bits": "wrong", "batch_invariant": "wrong"})
    report("liger", {"strided_rows": "refused", "batch_invariant": "not_tried"})
    report("pytorch")
    for words, adapter in {
        "deterministic": "liger",
        "with strided inputs": "flashinfer",
        "non-contiguous": "flashinfer",
        "batch invariant": "pytorch",
        "deterministic, strided": "pytorch",
        "edge:zeros,repeatable_bits": "liger",
        "-edge:strided_rows": "liger",
        "edge:unheard_of": None,
        "edge:0'\\%": None,
    }.items():
        answer = search(client, words)
        for best in (answer["bestEligible"], answer["bestDeployable"]):
            slug = best and best["implementation"]["slug"]
            assert slug == (adapter and f"rmsnorm-{adapter}"), words
        assert answer["groups"]["supportedUnmeasured"] == []
    (reason,) = search(client, "deterministic")["excluded"][0]["reasons"]
    assert reason["reason"].startswith("Its outcome is wrong on repeatable_bits")
    assert search(client, "strided conv")["reading"]["filters"] == []


def test_saved_reports_are_imported_once_and_verified(client, contract, command, tmp_path):
    saved = made_up_edges(contract, "flashinfer", {"zeros": "wrong"})
    for day in ("01", "02"):
        save_results(tmp_path / "saved/rmsnorm", [saved | {"startedAt": f"2026-02-{day}T00:00Z"}])
        command("import", "contracts", str(tmp_path / "saved"))
    assert EdgeReportFile.objects.filter(hardware__model=GPU).count() == 1
    command("verify")


def test_a_reason_is_withheld_with_its_source(client, report):
    report("flashinfer", {"zeros": "crashed"})
    (file,) = Implementation.objects.get(slug="rmsnorm-flashinfer").files.all()
    Takedown.objects.create(digest=file.digest, reason="Asked for.")
    assert cell(client, "flashinfer")["reason"] == f"On the edge case zeros: {WITHHELD}"
    assert "made-up" not in client.get("/api/v1/implementations/rmsnorm-flashinfer").text
    for scope, is_there in (("public", False), ("whole", True)):
        (row,) = (row for table, row in exported_rows(scope) if table == "edge_reports")
        assert ("made-up" in str(row)) == is_there


@pytest.mark.parametrize(("saving", "loading"), [((), ()), (("--whole",), ("--restore",))])
def test_an_export_carries_the_outcomes(db, client, command, tmp_path, saving, loading):
    path = tmp_path / "export.jsonl"
    with transaction.atomic():
        contract = copy_contract(tmp_path / "contracts")
        save_results(contract.path, [made_up(contract, "liger", SMALL, 4000)])
        save_results(contract.path, [made_up_edges(contract, "liger", {"usual_values": "wrong"})])
        load_contracts(contract.path)
        command("export", path, *saving)
        transaction.set_rollback(True)
    assert command("import", "kernelproof", path, *loading)["added"]["edge_reports"] == 1
    assert cell(client, "liger")["status"] == "incorrect_numerical"
    command("verify")
