"""Chromium on a new installation, which holds the starter pack and a small export."""

import shlex
from urllib.parse import quote

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from contests.folders import shipped_folder
from contests.saved import save_results
from tests.helpers.contracts import made_up_edges
from tests.helpers.exports import FAST_SOURCE, SLOW_SOURCE, id_of, small_export
from tests.helpers.installation import ROOT, Installation, needs_chromium
from tests.helpers.skills import BODY, repository, skill_file

QUESTION = "which is the fastest bf16 RMSNorm with hidden size 4096 on my GPU that I may ship"
MAX_SCRIPT_BYTES = 20_000
H100 = "NVIDIA H100 80GB HBM3"
WRONG_CELL = "/implementations/rmsnorm-liger/edge-cases/usual_values"
PLAN = "/models/llama-3.1-8b?batch=24"
PAGES = [
    *("/contracts/rmsnorm", "/implementations/rmsnorm-liger", WRONG_CELL),
    *("/", "/operations", "/implementations", "/projects", "/hardware", "/records", "/sources"),
    *(
        "/method",
        "/cohorts",
        "/workers",
        "/submit",
        "/login",
        "/submissions/add-2",
        "/nothing",
        "/hardware/nvidia-h200",
        "/projects/kernelproof",
    ),
    *(f"/search?q={quote(query)}" for query in (QUESTION, "rmsnorm rows=77", "tl.load", "zzz")),
    *("/operations/starter-vector-add", "/operations/gpumode-add"),
    *("/implementations/starter-rmsnorm-cuda-v2", "/implementations/add-2/source"),
    PLAN,
    *("/skills", "/skills/tune", "/skills/tune/source/SKILL.md"),
    *("/diffs?new=add-2", "/diffs/add-1/add-2", "/diffs/add-1/add-2?view=split"),
    *(f"/runs/{id_of('broken')}", f"/compare?runs={id_of('first')},{id_of('second')}"),
]

pytestmark = [
    pytest.mark.embedded,
    needs_chromium,
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("browsed")) as installation:
        folder = installation.folder
        (folder / "sources").mkdir()
        for number, source in enumerate((SLOW_SOURCE, FAST_SOURCE)):
            (folder / f"sources/{number}.py").write_bytes(source)
        installation.report("import", "kernelindex", small_export().write(folder / "export"))
        installation.report("mirror", folder / "sources")
        skill = skill_file("tune", f"{BODY}\n<!-- Hidden -->\n\n| A |\n| - |\n| b |\n")
        installation.report("import", "skills", repository(folder / "skills", {"SKILL.md": skill}))
        installation.serve()
        outcomes = {"usual_values": "wrong", "transposed": "refused", "no_rows": "crashed"}
        report = made_up_edges(shipped_folder("rmsnorm"), "liger", outcomes, "999", gpu=H100)
        save_results(folder / "saved", [report])
        installation.report("import", "contracts", folder / "saved")
        yield installation


def test_the_question_leads_from_the_search_box_to_a_vendored_file(site, browser, monkeypatch):
    page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto(f"{site.url}/method")
    page.keyboard.press("/")
    page.keyboard.type(QUESTION)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="on H200", exact=True).click()
    answer = page.get_by_role("region", name="Fastest that you may ship")
    expect(answer).to_contain_text("Triton v1 by Kernelproof · triton · licence Apache-2.0")
    expect(answer.get_by_role("link", name="reproducible")).to_be_visible()
    answer.get_by_role("button", name="Copy").click()
    expect(answer.get_by_role("button", name="Copied")).to_be_visible()

    program, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    monkeypatch.chdir(site.folder)
    assert (program, site.run(*arguments).returncode) == ("kernelproof", 0)
    vendored = site.folder / "third_party/starter-rmsnorm-triton-v1/triton_v1.py"
    assert vendored.read_bytes() == (ROOT / "starter/rmsnorm/kernels/triton_v1.py").read_bytes()


def test_a_phone_without_javascript_compares_runs_and_reaches_a_line(site, browser):
    page = browser.new_page(viewport={"width": 390, "height": 800}, java_script_enabled=False)
    page.goto(f"{site.url}/operations/gpumode-add")
    for number in (1, 2):
        page.get_by_label(f"Compare submission {number}").check()
    page.get_by_role("button", name="Compare the ticked runs").click()
    expect(page.get_by_text("submission 2 is the best")).to_be_visible()
    page.get_by_role("link", name="submission 2").click()
    expect(page.get_by_role("link", name="#1 of 3")).to_be_visible()
    expect(page.get_by_text("from 800.0 µs to 400.0 µs")).to_be_visible()
    page.get_by_label("Line 6").click()
    assert page.locator(":target").inner_text().strip() == "torch.add(a, b, out=out)"
    assert page.locator(".source").first.text_content() == FAST_SOURCE.decode()


def test_a_phone_goes_from_the_matrix_to_a_script_for_a_bug_report(site, browser):
    page = browser.new_page(
        viewport={"width": 390, "height": 800}, permissions=["clipboard-read", "clipboard-write"]
    )
    page.goto(f"{site.url}/contracts/rmsnorm")
    page.locator(f'.matrix a[href^="{WRONG_CELL}"]').click()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it").click()
    assert download.value.suggested_filename == "rmsnorm-liger-usual_values.py"
    copied = page.evaluate("navigator.clipboard.readText()")
    assert download.value.path().read_text().strip() == copied.strip()


def test_a_phone_shows_a_plans_times_without_swiping(site, browser):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto(site.url + PLAN)
    expect(page.locator('.plan [data-label="One call"]').first).to_contain_text("≈")
    assert page.locator(".scroll").evaluate("one => one.scrollWidth <= one.clientWidth")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_every_page_fits_is_accessible_and_loads_only_a_little_of_its_own(
    site, browser, width, scheme
):
    ours = site.get("/api/v1/implementations/starter-rmsnorm-triton-v1").json()["bestResults"][0]
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    loaded, complaints, faults = set(), [], []
    page.on("request", lambda request: loaded.add(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    for path in (*PAGES, f"/runs/{ours['runId']}", f"/cohorts/{ours['cohortKey']}"):
        assert page.goto(site.url + path).status == (404 if path == "/nothing" else 200), path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
        faults += [
            (path, violation["id"], violation["nodes"][0]["html"])
            for violation in found.response["violations"]
            if violation["impact"] in ("serious", "critical")
        ]
    assert faults == []
    assert [text for text in complaints if "404" not in str(text)] == []
    assert all(url.startswith(site.url) for url in loaded)
    scripts = [url.removeprefix(site.url) for url in loaded if url.endswith(".js")]
    assert 0 < sum(len(site.get(path).content) for path in scripts) < MAX_SCRIPT_BYTES


def test_the_diff_picker_takes_a_submissions_number(site, browser):
    page = browser.new_page()
    page.goto(f"{site.url}/diffs?new=add-2")
    for number in ("987", "#1"):
        page.get_by_label("A submission's number").fill(number)
        page.get_by_role("button", name="Show the diff").click()
        expect(page.get_by_text("No kernel here has that")).to_have_count(int(number == "987"))
    assert page.url == f"{site.url}/diffs/add-1/add-2"
