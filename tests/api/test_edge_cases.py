"""The outcomes of edge cases, as pages and as JSON. They are made up."""

import re

import pytest

from catalog.models import Implementation, Operation, Takedown
from contests.saved import save_results
from evidence.withholding import WITHHELD
from mirror.contracts import load_contracts
from tests.helpers.contracts import load_rmsnorm, made_up_edges
from tests.helpers.libraries import FLASHINFER, FLASHINFER_URL, Repo

CELL = "implementations/rmsnorm-liger/edge-cases/zero_rows"
HOSTILE = "<script>alert(1)</script>\nimport os"


@pytest.fixture
def rmsnorm(db, tmp_path):
    """Liger fails a required edge case, FlashInfer has two limits, and PyTorch was not tried."""
    contract = load_rmsnorm(tmp_path / "contracts")
    wrong = made_up_edges(contract, "liger", {"zero_rows": "wrong"})
    next(one for one in wrong["edgeCases"] if one["name"] == "zero_rows")["reason"] = HOSTILE
    limits = {"transposed": "refused", "no_rows": "crashed"}
    save_results(contract.path, [wrong, made_up_edges(contract, "flashinfer", limits)])
    assert load_contracts(contract.path).skips == []
    return contract


def test_a_contract_shows_who_breaks_where_and_who_was_not_tried(rmsnorm, get, client):
    rows = {row["name"]: row for row in get("contracts/rmsnorm")["edgeCases"]}
    assert rows["zero_rows"]["outcomes"] == {
        "rmsnorm-flashinfer": "right",
        "rmsnorm-liger": "wrong",
    }
    assert (rows["zero_rows"]["required"], rows["transposed"]["required"]) == (True, False)
    page = client.get("/contracts/rmsnorm").text
    assert f'<td class="broken"><a href="/{CELL}?hardware=imaginary-g1">' in page
    assert (page.count('<td class="broken">'), page.count('<td class="crashed">')) == (1, 1)
    assert "✕ fails 1 edge case" in page
    assert "4.000 µs <small>✕ wrong</small>" in page
    assert "2 edge cases to avoid" in page
    notice = page.partition("These have not been through")[2].partition("</p>")[0]
    assert ("PyTorch" in notice, "FlashInfer" in notice) == (True, False)


def test_a_cell_opens_to_a_script_in_which_a_results_text_stays_text(rmsnorm, get, client):
    cell = get(CELL)
    assert (cell["outcome"], cell["reason"]) == ("wrong", HOSTILE)
    assert cell["versions"]["liger-kernel"] == "1.0"
    assert (rmsnorm.path / "adapters/liger.py").read_text() in cell["script"]
    assert "\nimport os" not in cell["script"]
    compile(cell["script"], "script.py", "exec")
    assert client.get(cell["scriptUrl"]).text == cell["script"]
    elsewhere = client.get(cell["scriptUrl"].replace("hardware=", "hardware=no-"))
    assert elsewhere.json()["code"] == "OUTCOME_NOT_FOUND"
    page = client.get(f"/{CELL}").text
    assert ("&lt;script&gt;alert" in page, "<script>alert" in page) == (True, False)


@pytest.mark.parametrize("whose", ["kernel", "contract"])
def test_a_takedown_leaves_the_outcome_and_nothing_that_quotes_source(rmsnorm, get, client, whose):
    problem = Operation.objects.get(slug="contract-rmsnorm").current_problem()
    digests = {
        "kernel": Implementation.objects.get(slug="rmsnorm-liger").files.get().digest,
        "contract": problem.file_digests["edge_cases.py"],
    }
    Takedown.objects.create(digest=digests[whose], reason="A test.")
    cell = get(CELL)
    assert (cell["outcome"], cell["reason"], cell["script"]) == ("wrong", WITHHELD, None)
    assert "taken down" in cell["whyNoScript"]
    assert client.get(f"/api/v1/{CELL}/script").status_code == 404
    for path in (CELL, "contracts/rmsnorm", "implementations/rmsnorm-liger"):
        page = client.get(f"/{path}").text
        assert ("Every other row" in page) == (whose == "kernel")
        assert whose == "contract" or "alert(1)" not in page


@pytest.mark.parametrize("change", [{"terms": None}, {"entry_symbol": "forward"}])
def test_a_kernel_that_a_script_cannot_hold_says_why(rmsnorm, get, client, change):
    Implementation.objects.filter(slug="rmsnorm-liger").update(**change)
    cell = get(CELL)
    assert (cell["script"], cell["scriptUrl"]) == (None, None)
    assert cell["whyNoScript"].partition("`")[0] in client.get(f"/{CELL}").text


def test_limits_are_stated_by_a_kernel_its_adapter_and_each_recommendation(
    rmsnorm, command, client, tmp_path
):
    command("import", "library", Repo(tmp_path / "flashinfer", FLASHINFER, FLASHINFER_URL).path)
    link = 'href="/implementations/rmsnorm-flashinfer/edge-cases/no_rows?hardware=imaginary-g1"'
    for slug in ("rmsnorm-flashinfer", "flashinfer-norm-rmsnorm"):
        assert link in client.get(f"/implementations/{slug}").text
    assert "its limits are not known" in client.get("/implementations/rmsnorm-pytorch").text
    for path in ("/search?q=rmsnorm+tokens%3D1+hidden%3D4096", "/models/llama-3.1-8b?mode=device"):
        page = client.get(path).text
        assert "it crashes on no_rows; refuses transposed" in page
        assert re.search(r'href="/implementations/rmsnorm-flashinfer[^"]*#limits"', page)


@pytest.mark.parametrize(
    "path", [f"{CELL}x", f"{CELL}?hardware=abacus", CELL.replace("liger", "pytorch")]
)
def test_an_outcome_that_is_not_known_is_not_found(rmsnorm, client, path):
    assert [client.get(prefix + path).status_code for prefix in ("/", "/api/v1/")] == [404, 404]
