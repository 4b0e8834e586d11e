"""Search, a contract's page and a model's plan name the same kernel, and never a wrong one."""

import shutil

import pytest

from catalog.models import Implementation, Takedown
from evidence.models import Run, Standing
from evidence.retractions import retract
from mirror.contracts import load_contracts
from tests.helpers.contracts import GPU, LARGE, SMALL, copy_contract, made_up, write_results

WRONG = "incorrect_numerical"


@pytest.fixture
def load(db, tmp_path):
    contract = copy_contract(tmp_path)

    def load_rows(*rows):
        write_results(contract, [made_up(contract, *row) for row in rows])
        assert load_contracts(tmp_path).skips == []

    return load_rows


@pytest.fixture
def search(client):
    def answer(words=""):
        return client.get("/api/v1/search", {"q": f"rmsnorm tokens=1 hidden=4096 {words}"}).json()

    return answer


@pytest.fixture
def recommended(client, search):
    """The library that all three recommend for SMALL in device mode."""

    def ask():
        setting = {"hardware": GPU, "mode": "device"}
        grid = client.get("/api/v1/contracts/rmsnorm", setting).json()
        cases = [case for sweep in grid["sweeps"] for case in sweep["cases"]]
        on_page = next(case["recommended"] for case in cases if case["case"] == SMALL)
        plan = client.get("/api/v1/models/llama-3.1-8b", setting).json()
        planned = next(row["best"] for row in plan["operations"] if row["case"] == SMALL)
        found = search()["bestDeployable"]
        assert on_page["kernel"] == planned["slug"] == found["implementation"]["slug"]
        assert on_page["summary"] == found["summary"]
        return planned["slug"].removeprefix("rmsnorm-")

    return ask


def test_a_tie_goes_to_pytorch(load, recommended):
    load(("liger", SMALL, 4000), ("pytorch", SMALL, 4010), ("fla", SMALL, 9000))
    assert recommended() == "pytorch"


@pytest.mark.parametrize(
    "failure",
    [
        (LARGE, WRONG),
        (LARGE, "illegal_address", "graph"),
        (LARGE, WRONG, "device", "1.0", 1, "Imaginary G2"),
        (LARGE, WRONG, "device", "1.1"),
    ],
)
def test_a_kernel_that_is_wrong_anywhere_is_recommended_nowhere(load, recommended, search, failure):
    load(("liger", SMALL, 2000), ("fla", SMALL, 3000), ("pytorch", SMALL, 6000))
    assert recommended() == "liger"
    load(("liger", *failure))
    assert recommended() == "fla"
    answer = search()
    assert answer["bestEligible"]["implementation"]["slug"] == "rmsnorm-fla"
    unmeasured = [row["implementation"]["slug"] for row in answer["groups"]["supportedUnmeasured"]]
    assert ("rmsnorm-liger" in unmeasured, "rmsnorm-tilegym" in unmeasured) == (False, True)


def test_a_kernels_page_names_its_failure_before_it_offers_the_kernel(load, client):
    load(("liger", SMALL, 2000), ("liger", LARGE, WRONG))
    above, _ = client.get("/implementations/rmsnorm-liger").text.split("<h2>Use it</h2>")
    assert f"A run on {GPU} ended in incorrect numerical." in above


def test_a_retracted_failure_counts_no_more(load, recommended):
    load(("liger", SMALL, 2000), ("liger", LARGE, WRONG), ("pytorch", SMALL, 6000))
    assert recommended() == "pytorch"
    retract(Run.objects.get(status=WRONG), "A test.")
    assert recommended() == "liger"


def test_a_crash_on_one_case_leaves_the_others_alone(load, recommended):
    load(("liger", SMALL, 2000), ("liger", LARGE, "runtime_error"), ("pytorch", SMALL, 6000))
    assert recommended() == "liger"


def test_a_later_release_is_cleared_only_by_passing_the_case_that_failed(load, recommended):
    load(("liger", LARGE, WRONG, "device", "1.9", 9), ("pytorch", SMALL, 6000))
    load(("liger", SMALL, 2000, "device", "1.10", 2))
    assert recommended() == "pytorch"
    load(("liger", LARGE, 45_000, "eager", "1.10", 3))
    assert recommended() == "liger"


def test_the_newest_release_stands_whichever_was_measured_last(load, recommended):
    load(("liger", SMALL, 9000, "device", "1.10", 1), ("pytorch", SMALL, 6000))
    load(("liger", SMALL, 2000, "device", "1.9", 2))
    assert recommended() == "pytorch"


def test_a_taken_down_adapter_is_passed_over(load, recommended, search):
    load(("kernelproof", SMALL, 2000), ("liger", SMALL, 4000), ("pytorch", SMALL, 6000))
    file = Implementation.objects.get(slug="rmsnorm-kernelproof").files.get()
    Takedown.objects.create(digest=file.digest, reason="A test.")
    assert recommended() == "liger"
    answer = search()
    assert (answer["bestEligible"]["deployable"], answer["bestEligible"]["command"]) == (
        False,
        None,
    )
    assert "2.00 times as fast" in answer["bestDeployable"]["warnings"][0]
    assert "not served" in answer["bestDeployable"]["warnings"][0]


@pytest.mark.parametrize(
    ("words", "library", "license_", "language"),
    [
        ("", "pytorch", "BSD-3-Clause", "cuda"),
        ("-license:BSD-3-Clause", "flashinfer", "Apache-2.0", "cuda"),
        ("license:MIT", "fla", "MIT", "triton"),
        ("triton", "liger", "BSD-2-Clause", "triton"),
    ],
)
def test_an_adapter_has_its_librarys_licence_and_language(
    load, search, words, library, license_, language
):
    order = ("pytorch", "flashinfer", "liger", "fla")
    load(*((name, SMALL, 2000 * n) for n, name in enumerate(order, 1)))
    best = search(words)["bestDeployable"]
    assert best["implementation"]["slug"] == f"rmsnorm-{library}"
    assert (best["license"]["concluded"], best["language"]) == (license_, language)


@pytest.mark.parametrize("path", ["adapters/liger.py", "reference.py"])
def test_what_a_contract_has_replaced_holds_no_rank_or_record(load, client, tmp_path, path):
    load(("liger", SMALL, 2000), ("fla", SMALL, 3000), ("pytorch", SMALL, 6000))
    run = Run.objects.get(implementation__slug="rmsnorm-liger")
    file = tmp_path / "rmsnorm" / path
    source = file.read_text()

    def state():
        load_contracts(tmp_path)
        standing = Standing.objects.get(run=run)
        records = client.get("/api/v1/records").content.decode()
        return standing.exclusions, standing.cohort.size, "rmsnorm-liger" in records

    file.write_text(source + "# Edited.\n")
    assert state() == (["RETIRED"], 0 if path == "reference.py" else 2, False)
    file.write_text(source)
    assert state() == ([], 3, True)


def test_vendor_says_what_is_known_against_an_adapter(live_server, load, command, tmp_path):
    def warnings(slug="rmsnorm-liger"):
        api = f"{live_server.url}/api/v1"
        return command("vendor", slug, tmp_path / "copy", "--api", api)["warnings"]

    load(("liger", SMALL, 2000))
    assert warnings() == []
    notice = (tmp_path / "copy/rmsnorm-liger.NOTICE.txt").read_text()
    assert "BSD-2-Clause\nThat is the licence of the library" in notice
    load(("liger", LARGE, WRONG))
    with (tmp_path / "rmsnorm/adapters/liger.py").open("a") as file:
        file.write("# Edited.\n")
    load_contracts(tmp_path)
    retired = Implementation.objects.get(slug__regex=r"^rmsnorm-liger-[0-9a-f]+$")
    shutil.rmtree(tmp_path / "copy")
    wrong, later = warnings(retired.slug)
    assert "incorrect numerical" in wrong
    assert "later revision, rmsnorm-liger" in later
