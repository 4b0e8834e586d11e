import pytest

from catalog.models import Implementation, Takedown
from contests.folders import shipped_folder, shipped_libraries, shipped_names
from contests.limits import why_too_large
from jobs.fleet import live_slots
from jobs.models import Job, Worker
from mirror.contracts import load_contracts
from tests.helpers.contracts import (
    GPU,
    LARGE,
    SMALL,
    copy_contract,
    load_rmsnorm,
    made_up,
    made_up_edges,
    write_results,
)
from tests.helpers.libraries import FLASHINFER, FLASHINFER_URL, Repo

CASE = {"tokens": 8, "hidden": 64}


@pytest.fixture
def rmsnorm(db, tmp_path):
    return load_rmsnorm(tmp_path / "contracts")


def test_the_list_says_who_wins_and_who_holds_a_rank(rmsnorm, get):
    listing = get("contracts")
    (row,) = listing["contracts"]
    assert (listing["hardware"]["model"], listing["mode"]) == (GPU, "device")
    assert (row["name"], row["operation"], row["bestGain"]) == ("rmsnorm", "contract-rmsnorm", 3)
    assert row["libraries"] == ["pytorch", "flashinfer", "liger"]
    assert [(one["library"], one["cases"]) for one in row["wins"]] == [
        ("flashinfer", 2),
        ("liger", 1),
    ]
    assert get("catalog")["headToHead"] == listing
    assert get("catalog")["leaders"] == []


def test_the_first_of_one_wins_nothing(rmsnorm, get, client):
    assert get("contracts?mode=graph")["contracts"][0]["wins"] == []
    page = client.get("/contracts/rmsnorm?mode=graph").text
    assert "only PyTorch" in page
    assert "no capture" in page
    assert "★ fastest" not in page


def test_a_contract_has_its_grid_its_signature_and_its_adapters(rmsnorm, get):
    dossier = get("contracts/rmsnorm")
    (sweep,) = dossier["sweeps"]
    small, large = sweep["cases"]
    assert (sweep["axis"], sweep["fixed"]) == ("tokens", {"hidden": 4096, "dtype": "bf16"})
    assert (small["case"], small["gainOverPytorch"], small["shareOfLimit"]) == (SMALL, 3, 0.5)
    assert [(one["kernel"], one["ratio"], one["reason"]) for one in small["results"]] == [
        ("rmsnorm-flashinfer", 1, None),
        ("rmsnorm-liger", 2, None),
        ("rmsnorm-pytorch", 3, None),
        ("rmsnorm-fla", None, "On the test tokens=3: A made-up reason."),
    ]
    assert (large["case"], large["winners"]) == (LARGE, ["rmsnorm-liger", "rmsnorm-flashinfer"])
    assert dossier["signature"]["call"] == "run(x, weight, eps) -> y"
    assert dossier["reference"] == rmsnorm.problem.files["reference.py"].decode()
    liger = next(kernel for kernel in dossier["kernels"] if kernel["slug"] == "rmsnorm-liger")
    assert liger["source"] == (rmsnorm.path / "adapters/liger.py").read_text()
    assert (liger["library"]["install"], liger["library"]["license"]) == (
        shipped_libraries()["liger"].install_command,
        "BSD-2-Clause",
    )
    assert (liger["versions"]["liger-kernel"], liger["versions"]["driver"]) == ("1.0", "1.2")


def test_the_page_marks_winners_ties_and_failures(rmsnorm, client):
    page = client.get("/contracts/rmsnorm").text
    assert (page.count("★ fastest"), page.count("★ tie"), page.count("✕ wrong")) == (1, 2, 1)
    assert "pip install flashinfer-python" in page
    assert "Time against tokens" in page
    for path in ("/", "/contracts", "/operations/contract-rmsnorm"):
        assert 'href="/contracts/rmsnorm' in client.get(path).text


def test_a_contracts_page_takes_no_more_queries_than_its_operations(
    rmsnorm, client, django_assert_max_num_queries
):
    with django_assert_max_num_queries(100) as operation:
        client.get("/operations/contract-rmsnorm")
    with django_assert_max_num_queries(len(operation)):
        client.get("/contracts/rmsnorm")


@pytest.mark.parametrize(
    ("path", "status"),
    [("/nothing", 404), ("/rmsnorm?hardware=abacus", 404), ("/rmsnorm?mode=fast", 400)],
)
def test_what_is_unknown_is_refused(rmsnorm, client, path, status):
    for prefix in ("/api/v1/contracts", "/contracts"):
        assert client.get(prefix + path).status_code == status


def test_a_takedown_hides_an_adapter_and_its_output(rmsnorm, get):
    file = Implementation.objects.get(slug="rmsnorm-fla").files.get()
    Takedown.objects.create(digest=file.digest, reason="A test.")
    dossier = get("contracts/rmsnorm")
    assert [one["slug"] for one in dossier["kernels"] if not one["source"]] == ["rmsnorm-fla"]
    assert "made-up" not in str(dossier)


@pytest.mark.parametrize("is_library_first", [True, False])
def test_a_librarys_kernel_and_its_adapter_find_each_other(
    command, get, tmp_path, is_library_first
):
    checkout = Repo(tmp_path / "flashinfer", FLASHINFER, FLASHINFER_URL)
    steps = [
        lambda: command("import", "library", checkout.path),
        lambda: load_rmsnorm(tmp_path / "contracts"),
    ]
    for step in steps if is_library_first else steps[::-1]:
        step()
    Implementation.objects.filter(slug="flashinfer-norm-rmsnorm").update(terms=None)
    kernel = get("implementations/flashinfer-norm-rmsnorm")
    (adapter,) = kernel["adapters"]
    assert (kernel["source"]["available"], kernel["measuring"]["possible"]) == (False, True)
    assert (adapter["slug"], adapter["calledKernel"]["slug"]) == (
        "rmsnorm-flashinfer",
        "flashinfer-norm-rmsnorm",
    )
    assert [(row["medianNs"], row["rank"]) for row in adapter["results"]] == [(2000, 1), (45100, 1)]
    assert get("operations/flashinfer-norm-rmsnorm")["contracts"][0]["name"] == "rmsnorm"
    same = [one["slug"] for one in get("contracts/rmsnorm")["sameMeaning"]]
    assert same == ["flashinfer-norm-rmsnorm"]
    command("measure", "flashinfer-norm-rmsnorm")
    job = Job.objects.get()
    assert (job.kind, job.needs) == ("bench", {"packages": ["flashinfer-python"]})


def test_a_kernels_time_is_followed_across_versions(rmsnorm, get, client):
    later = [(SMALL, 2000), (LARGE, 45_000 / 8)]
    write_results(rmsnorm, [made_up(rmsnorm, "liger", *one, version="2.0", day=2) for one in later])
    load_contracts(rmsnorm.path.parent)
    rows = get("implementations/rmsnorm-liger")["acrossVersions"]
    assert [(row["versions"]["liger-kernel"], row["timeRatio"]) for row in rows] == [
        ("1.0", None),
        ("2.0", 0.25),
    ]
    assert "0.25× the time, over 2 cohorts" in client.get("/implementations/rmsnorm-liger").text
    assert "liger-kernel" in client.get(f"/runs/{rows[1]['runId']}").text


def test_asking_for_a_shape_needs_the_scope_and_joins_the_same_job(rmsnorm, writer):
    path, body = "contracts/rmsnorm/benches", {"cases": [CASE, CASE]}
    assert writer("author-a", "--scope", "submit")(path, body).status_code == 403
    post = writer("author-b", "--scope", "measure")
    bench = post(path, body).json()
    assert (bench["cases"], bench["waiting"]) == ([CASE | {"dtype": "bf16"}], True)
    assert post(path, body).json()["id"] == bench["id"]
    assert post(path, body | {"modes": ["eager"]}).json()["id"] != bench["id"]
    assert post(path, {"cases": [CASE | {"dtype": "float32"}]}).json()["id"] != bench["id"]


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ({"tokens": 8}, "gives tokens, hidden"),
        (CASE | {"tokens": 1.5}, "whole number"),
        (CASE | {"dtype": "int8"}, "is one of"),
        ({"tokens": 2**20, "hidden": 2**12}, "A case may have 8 GiB"),
        ({"tokens": 2**31 - 1, "hidden": 2**31 - 1}, "A case may have 8 GiB"),
    ],
)
def test_a_shape_that_is_wrong_or_too_large_queues_nothing(rmsnorm, writer, case, said):
    post = writer("author-b", "--scope", "measure")
    response = post("contracts/rmsnorm/benches", {"cases": [case]})
    assert (response.status_code, Job.objects.count()) == (400, 0)
    assert said in response.json()["detail"]


def test_every_default_case_is_within_the_limits():
    for name in shipped_names():
        contract = shipped_folder(name).contract
        for case in contract.default_cases:
            assert why_too_large(contract, case) is None
    assert "8 GiB" in why_too_large(contract, case | {"tokens": 2**30})


def test_the_form_asks_for_a_shape(rmsnorm, writer, client):
    token = writer("author-b", "--scope", "measure").token
    assert 'value="77"' in client.get("/contracts/rmsnorm/measure?tokens=77").text
    sent = {**CASE, "dtype": "fp16", "device": "cuda", "token": token}
    too_large = client.post("/contracts/rmsnorm/measure", sent | {"tokens": 2**30})
    assert (too_large.status_code, "8 GiB" in too_large.text) == (400, True)
    page = client.post("/contracts/rmsnorm/measure", sent, follow=True).text
    assert "tokens=8 · hidden=64 · fp16" in page
    assert "no worker is running" in page


def test_a_job_goes_to_the_worker_that_has_its_library(rmsnorm, command, announce):
    for name in ("bare", "equipped"):
        announce({"kind": "cuda", "name": GPU, "uuid": name, "architecture": "sm_90"})
    command("measure", "rmsnorm-liger")

    def takers():
        return [slot.name for slot in live_slots("kernelproof-cuda") if slot.next_job()]

    # Where none has it, any may say that it is unsupported.
    assert takers() == ["bare", "equipped"]
    Worker.objects.filter(name="equipped").update(packages={"liger-kernel": "1.0"})
    assert takers() == ["equipped"]


def test_an_adapters_page_shows_its_first_shapes_and_its_json_has_all(
    db, client, get, tmp_path, monkeypatch
):
    load_rmsnorm(tmp_path / "contracts")
    monkeypatch.setattr("pages.views.kernels.MAX_SHOWN_CASES", 1)
    page = client.get("/implementations/rmsnorm-liger").text
    table = page.partition('id="head-to-head"')[2].partition("</table>")[0]
    assert (table.count("<tr><td>"), "has them all" in page) == (1, True)
    assert len(get("implementations/rmsnorm-liger")["adapters"][0]["results"]) == 2


def test_a_win_over_a_detour_or_among_two_is_not_made_more_of(db, tmp_path, get, client):
    contract = copy_contract(tmp_path, "moe-mxfp4")
    case = contract.contract.cases([])[0]
    times = {"pytorch": 90_000, "vllm-marlin": 3000}
    write_results(contract, [made_up(contract, name, case, ns) for name, ns in times.items()])
    load_contracts(tmp_path)
    (row,) = get("contracts")["contracts"]
    assert (row["bestGain"], row["twoKernelCases"]) == (None, 1)
    assert "Only two kernels are ranked on each" in client.get("/").text
    page = client.get("/contracts/moe-mxfp4").text
    assert "PyTorch has only a <a" in page
    assert "× faster than PyTorch" not in page
    assert "Each call unpacks the weights" in page
    assert "no time below</a>, and may be faster" in page


def test_a_kernel_that_blocks_the_host_is_marked(db, tmp_path, client):
    contract = copy_contract(tmp_path)
    waiting = made_up(contract, "liger", SMALL, "not_capturable", "graph")
    waiting["reason"] = "It cannot be captured. It waits for the GPU during a call."
    write_results(contract, [made_up(contract, "pytorch", SMALL, 9000, "graph"), waiting])
    load_contracts(tmp_path)
    assert "waits for GPU</a>" in client.get("/contracts/rmsnorm").text
    assert "It blocks the host" in client.get("/implementations/rmsnorm-liger").text
    assert "It blocks the host" not in client.get("/implementations/rmsnorm-pytorch").text


def test_an_option_that_a_kernel_never_claimed_is_no_limit(db, tmp_path, get, client):
    contract = copy_contract(tmp_path, "attention-decode")
    case, windowed = contract.contract.cases([])[0], "window_longer_than_context"
    refused = dict.fromkeys((windowed, "odd_sizes"), "refused")
    report = made_up_edges(contract, "kernelproof", refused)
    (adapter,) = (one for one in contract.contract.adapters if one.name == "kernelproof")
    for edge in (one for one in report["edgeCases"] if one["name"] in refused):
        edge["reason"] = f"The adapter takes only cases where {adapter.condition}."
        edge["case"] = case | ({"window": 64} if edge["name"] == windowed else {"head_dim": 7})
    times = {"kernelproof": 9000, "vllm": 5000}
    write_results(contract, [*(made_up(contract, n, case, ns) for n, ns in times.items()), report])
    load_contracts(tmp_path)
    pick = get("contracts/attention-decode")["sweeps"][0]["cases"][0]["recommended"]
    assert (pick["proven"], [one["name"] for one in pick["limits"]]) == (True, ["odd_sizes"])
    grid = client.get("/contracts/attention-decode").text
    assert (grid.count(">n/a</td>"), f"{windowed} (refused)" in grid) == (1, False)
    assert "A faster one is not through edge cases" in grid
    path = "/implementations/attention-decode-kernelproof"
    assert "options that it does not take: window." in client.get(path).text
    page = client.get(f"{path}/edge-cases/{windowed}").text
    assert ("does not apply" in page, "window=64" in page, "sinks=" in page) == (True, True, False)
