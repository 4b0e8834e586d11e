import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema
from playwright.sync_api import expect, sync_playwright

from api import urls
from api.http.openapi import openapi_document
from contests.folders import shipped_folder
from contests.saved import save_results
from tests.helpers import trace_sets
from tests.helpers.contracts import made_up_edges
from tests.helpers.exports import FAST_SOURCE, SLOW_SOURCE, id_of, small_export
from tests.helpers.installation import PATIENCE_S, ROOT, Installation, needs_chromium
from tests.helpers.profiles import store_made_up_in
from tests.helpers.schemas import assert_as_documented, route_of
from tests.helpers.skills import repository, skill_file
from tests.helpers.upstreams import write_files

QUIET = ["--disable-background-networking", "--disable-component-update"]
KERNEL = "starter-rmsnorm-cuda-v2"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The starter pack, a leaderboard and a set of traces."""
    folder = tmp_path_factory.mktemp("openapi")
    with Installation(folder) as installation:
        sources = write_files(folder / "sources", {"a.py": SLOW_SOURCE, "b.py": FAST_SOURCE})
        traces = write_files(folder / "traces", trace_sets.small_set())
        installation.report("import", "kernelindex", small_export().write(folder / "export.zst"))
        installation.report("mirror", sources)
        installation.report("import", "flashinfer-trace", traces)
        skills = {
            "a/SKILL.md": skill_file("tune"),
            "a/a.png": b"\0",
            "b/SKILL.md": skill_file("b", head="license: Closed\n"),
        }
        installation.report("import", "skills", repository(folder / "one", skills))
        installation.report(
            "import", "skills", repository(folder / "two", {"SKILL.md": skill_file("tile")})
        )
        installation.serve()
        report = made_up_edges(shipped_folder("rmsnorm"), "liger", {"usual_values": "wrong"})
        save_results(folder / "saved", [report])
        installation.report("import", "contracts", folder / "saved")
        yield installation


def operations():
    paths = openapi_document()["paths"]
    return {(method.upper(), path): paths[path][method] for path in paths for method in paths[path]}


def test_every_route_is_documented():
    served = {
        (method.upper(), "/api/v1/" + re.sub(r"<\w+:(\w+)>", r"{\1}", str(route.pattern)))
        for route in urls.urlpatterns
        for method in getattr(getattr(route.callback, "cls", None), "http_method_names", ["get"])
        if method not in ("head", "options")
    }
    documented = {key for key, operation in operations().items() if "summary" in operation}
    assert served == documented, "Declare the view with api.http.routes.route."


def test_the_document_is_valid_and_nothing_in_it_is_guessed():
    validate_schema(openapi_document())
    assert not GENERATOR_STATS
    assert all(schema.get("properties") or schema.get("enum") for schema in _schemas().values())


def _schemas():
    return openapi_document()["components"]["schemas"]


def test_the_index_lists_every_route(client):
    index = client.get("/api/v1", follow=True).json()
    assert {(route["method"], route["path"]) for route in index["routes"]} == operations().keys()
    assert client.get(index["openapi"]).json() == openapi_document()


def test_a_key_that_the_document_lacks_is_noticed(db, client):
    answer = client.get("/api/v1/catalog").json()
    assert_as_documented("GET", "/api/v1/catalog", 200, answer)
    answer["counts"]["novel"] = 1
    with pytest.raises(AssertionError, match="novel"):
        assert_as_documented("GET", "/api/v1/catalog", 200, answer)


def test_every_key_of_every_answer_is_documented(site):
    def get(path):
        response = site.get(f"/api/v1/{path}")
        assert response.status_code == 200, path
        assert_as_documented("GET", response.url.path, 200, response.json())
        return response.json()

    for listing, key in (
        ("operations", "slug"),
        ("projects", "slug"),
        ("hardware", "slug"),
        ("cohorts", "key"),
        ("skills", "slug"),
        ("contracts", "name"),
    ):
        for row in get(listing)[listing]:
            get(f"{listing}/{row[key]}")
    for row in get("implementations?latest=true&language=cuda")["implementations"]:
        get(f"implementations/{row['slug']}?include=source")
    runs = [run["id"] for run in get("runs?operation=starter-rmsnorm")["runs"]]
    for path in (
        *("", "catalog", "records", "feed", "sources", "implementations", "diffs/add-1/add-2"),
        *(
            f"implementations/{slug}?include=source"
            for slug in ("add-2", "add-3", "double-h8-twice")
        ),
        *(f"runs/{run}" for run in (runs[0], id_of("second"), id_of("broken"))),
        *("skills/tune?include=text", "skills/tune/diff/tile", "search?q=tune"),
        f"compare?runs={','.join(runs)}",
        *(
            f"search?q={q}"
            for q in ("rmsnrom", "rmsnorm rows=999", "add license:MIT", "tl.load", KERNEL)
        ),
    ):
        get(path)


def test_schemathesis_finds_no_fault_and_reaches_every_route(site, tmp_path):
    cohort = site.get("/api/v1/cohorts").json()["cohorts"][0]["key"]
    scopes = [f"--scope={scope}" for scope in ("submit", "measure", "moderate")]
    token = site.report("token", "create", "fuzzer", *scopes, "--writes-per-hour=99999")["token"]
    bench = site.post("/api/v1/contracts/rmsnorm/benches", {}, token).json()["id"]
    profiled = site.get(f"/api/v1/runs?implementation={KERNEL}").json()["runs"][0]["id"]
    store_made_up_in(site, f"'{profiled}', 1")
    known = {
        # These change what they name, so they get rows that no other route needs.
        "implementations/.*/takedown": {"reference": "starter-histogram-torch-v1"},
        "runs/.*/retraction": {"reference": id_of("first")},
        "runs/.*/profiles": {"reference": profiled, "case_number": "1"},
        "implementations/.*/edge-cases": {"reference": "rmsnorm-liger", "name": "usual_values"},
        "submissions/": {"reference": KERNEL},
        "operations/.*/files": {"reference": "starter-rmsnorm", "file_path": "task.py"},
        "implementations/": {"reference": KERNEL, "file_path": "cuda_v2.py"},
        "operations/": {"reference": "starter-rmsnorm"},
        "contracts/": {"name": "rmsnorm"},
        "benches/": {"reference": bench},
        "jobs/": {"reference": bench},
        "projects/": {"reference": "team"},
        "runs/": {"reference": id_of("second")},
        "hardware/": {"slug": "nvidia-b200"},
        "cohorts/": {"key": cohort},
        "skills/": {"reference": "tune", "other": "tile", "file_path": "SKILL.md"},
        "diffs/": {"old": "add-1", "new": "add-2"},
    }
    config = (ROOT / "schemathesis.toml").read_text()
    for start, values in known.items():
        pairs = ", ".join(f'"path.{name}" = "{value}"' for name, value in values.items())
        config += f'\n[[operations]]\ninclude-path-regex = "^/api/v1/{start}"\n'
        config += f'parameters = {{ cursor = "", {pairs} }}\n'
    (tmp_path / "schemathesis.toml").write_text(config)
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run"),
            f"{site.url}/api/v1/openapi.json",
            f"--header=Authorization: Bearer {token}",
            *("--phases=examples,fuzzing", "--max-examples=15", "--seed=1"),
            *("--generation-database=none", "--suppress-health-check=all", "--no-color"),
            *(f"--request-timeout={PATIENCE_S}", "--report=har", "--report-har-path=sent.har"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE_S,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    answered = {
        (sent["method"], route_of(sent["url"].removeprefix(site.url).partition("?")[0]))
        for entry in json.loads((tmp_path / "sent.har").read_text())["log"]["entries"]
        if entry["response"]["status"] in (200, 302) and (sent := entry["request"])
    }
    # It leaves out the route that it has read the document from.
    answered.add(("GET", "/api/v1/openapi.json"))
    # No fuzzer writes a kernel or a result file. Their tests hold their answers to the document.
    unreached = {("POST", "/api/v1/submissions"), ("POST", "/api/v1/results")}
    assert operations().keys() - answered - unreached == set(), "Give these real ids in `known`."


@pytest.mark.embedded
@needs_chromium
def test_the_docs_work_under_their_policy_and_ask_no_other_host(site):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, requested, complaints = browser.new_page(), [], []
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("request", lambda request: requested.append(request.url))
        page.on(
            "console", lambda message: message.type == "error" and complaints.append(message.text)
        )
        page.on("pageerror", lambda error: complaints.append(error))
        policy = page.goto(f"{site.url}/api/v1/docs").headers["content-security-policy"]
        route = page.locator("#operations-search-getSearch")
        route.locator(".opblock-summary-control").click()
        route.get_by_placeholder("q", exact=True).fill("cumsum")
        route.get_by_role("button", name="Execute").click()
        answer = route.locator(".live-responses-table")
        expect(answer).to_contain_text("starter-prefix-sum", timeout=PATIENCE_S * 1000)
        browser.close()
    assert "unsafe" not in policy
    assert complaints == []
    assert [url for url in requested if not url.startswith((site.url, "data:"))] == []
