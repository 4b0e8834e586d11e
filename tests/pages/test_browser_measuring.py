"""Chromium walks an author's kernel to its rivals, and a question to a job that waits for a GPU."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.helpers.contracts import copy_contract
from tests.helpers.installation import PATIENCE_S, Installation, needs_chromium, wait_until
from tests.pages.test_team import PASSWORD, assert_fits_and_is_accessible

# It is right, and far slower than PyTorch.
SLOW_NORM = b"""import time
import torch.nn.functional as F
def run(x, weight, eps):
    time.sleep(0.005)
    return F.rms_norm(x, weight.shape, weight, eps)
"""

pytestmark = [pytest.mark.embedded, needs_chromium]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("measuring")) as site:
        copy_contract(site.folder)
        site.report("import", "contracts", site.folder / "rmsnorm")
        for account in (["ada", "--scope=submit"], ["ben", "--scope=measure"]):
            command = [*site.program, "account", *account]
            subprocess.run(command, input=PASSWORD, text=True, env=site.environment, check=True)
        site.serve("--no-starter")
        wait_until(lambda: site.query("select 1 from jobs_worker"))
        yield site


def signed_in(site, browser, name, width):
    page = browser.new_page(viewport={"width": width, "height": 800}, base_url=site.url)
    page.goto("/login")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    return page


def upload(page, name, device="cpu"):
    page.goto("/submit?operation=contract-rmsnorm")
    file = {"name": "kernel.py", "mimeType": "text/plain", "buffer": SLOW_NORM}
    page.get_by_label("Files").set_input_files(file)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Licence").fill("MIT")
    page.get_by_label("Measure on").select_option(device)
    page.get_by_role("button", name="Submit").click()


def test_an_author_meets_the_rivals_and_corrects_a_name(site, browser):
    page = signed_in(site, browser, "ada", 390)
    upload(page, "slwo")
    summary = page.get_by_text("Of its 6 results, one for each shape and mode, 6 passed.")
    expect(summary).to_be_visible(timeout=PATIENCE_S * 1000)
    assert_fits_and_is_accessible(page)
    page.get_by_role("link", name="Beside its rivals").click()
    page.set_viewport_size({"width": 1280, "height": 800})
    for name in ("slwo v1", "F.rms"):
        expect(page.locator(".duel thead").first.get_by_role("link", name=name)).to_be_visible()

    (job,) = site.get("/api/v1/submissions/ada-slwo-v1").json()["jobs"]
    token = site.report("token", "create", "keeper", "--scope=moderate")["token"]
    site.post(f"/api/v1/runs/{job['run']['runId']}/retraction", {"reason": "Disturbed"}, token)
    page.goto("/submissions/ada-slwo-v1")
    expect(page.get_by_text("5 passed and 1 was retracted")).to_be_visible()
    expect(page.get_by_role("link", name="passed")).to_be_visible()

    page.get_by_role("link", name="Correct its name").click()
    page.get_by_label("Name").fill("slow")
    page.get_by_label("Description").fill("It sleeps first.")
    assert_fits_and_is_accessible(page)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("slow v1")
    upload(page, "sleepy", "cuda")
    expect(page.get_by_role("status")).to_contain_text("It took the name")
    expect(page.get_by_role("status")).to_contain_text("A job was queued")
    upload(page, "sleepy", "cuda")
    expect(page.get_by_role("status")).to_contain_text("changed nothing")
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.get_by_text("cancelled", exact=True)).to_be_visible()
    page.get_by_role("link", name="sleepy v1").click()
    expect(page.get_by_text("It sleeps first.")).to_be_visible()

    stranger = signed_in(site, browser, "ben", 1280)
    stranger.goto("/implementations/ada-slwo-v1/correct")
    stranger.get_by_role("button", name="Save").click()
    expect(stranger.get_by_role("alert")).to_be_visible()


@pytest.mark.parametrize("width", [1280, 390])
def test_a_question_without_an_answer_becomes_a_job_that_waits(site, browser, width):
    page = signed_in(site, browser, "ben", width)
    page.goto("/search?q=rmsnorm hidden 5120 on A100")
    offer = page.get_by_role("region", name="Measure it as you asked")
    expect(offer).to_contain_text("kernelproof bench rmsnorm --case tokens=1,hidden=5120")
    assert_fits_and_is_accessible(page)
    offer.get_by_role("link", name="Ask this site's workers").click()
    expect(page.get_by_label("hidden")).to_have_value("5120")
    expect(page.get_by_label("Measure on")).to_have_value("NVIDIA A100")
    page.get_by_role("button", name="Queue it").click()
    expect(page.get_by_role("status")).to_contain_text("NVIDIA A100")
    assert "refresh" in page.request.get(page.url).headers
    assert_fits_and_is_accessible(page)
    for address in ("/contracts/rmsnorm", "/account"):
        page.goto(address)
        page.get_by_role("link", name="rmsnorm: ").first.click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("waiting")
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("cancelled")
    page.goto("/contracts/rmsnorm")
    expect(page.get_by_role("link", name="rmsnorm: ")).to_have_count(0)
