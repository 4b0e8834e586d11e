"""Chromium walks an operator through a takedown, a failing upstream and a repeated upload."""

import subprocess

import pytest
from playwright.sync_api import expect

from catalog.licenses import standard_text
from kernelproof.client.identity import content_digest
from tests.helpers.exports import FAST_SOURCE
from tests.helpers.installation import Installation, needs_chromium
from tests.helpers.writing import submission
from tests.pages.test_browser_measuring import signed_in
from tests.pages.test_team import PASSWORD

APACHE = standard_text("Apache-2.0")
EACH_GPU = "each capable GPU model"

pytestmark = [pytest.mark.embedded, needs_chromium]


@pytest.fixture
def site(tmp_path, stocked_once):
    with Installation(tmp_path / "site", copy_of=stocked_once) as site:
        site.token = stocked_once.token
        command = [*site.program, "account", "keeper", "--operator"]
        subprocess.run(command, input=PASSWORD, text=True, env=site.environment, check=True)
        (tmp_path / "empty").mkdir()
        site.report("upstreams", "add", "library", tmp_path / "empty")
        assert site.run("upstreams", "sync").returncode == 1
        site.serve("--no-starter", "--no-worker")
        yield site


def upload(page, device):
    page.goto("/submit?operation=gpumode-add")
    files = {"LICENSE": APACHE.encode(), "kernel.py": b"# Copied\n" + FAST_SOURCE}
    page.get_by_label("Files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": body} for name, body in files.items()]
    )
    page.get_by_label("Name").fill("copied")
    page.get_by_label("Licence").fill("Apache-2.0")
    page.get_by_label("Measure on").select_option(label=device)
    page.get_by_role("button", name="Submit").click()


def preview(page):
    page.get_by_label("Reason").fill("Its owner asked.")
    page.get_by_role("button", name="Preview").click()


def test_an_operator_is_told_what_each_act_did_and_what_it_reaches(site, browser, stocked_once):
    body = submission(b"# Original\n" + FAST_SOURCE, license="Apache-2.0")
    body["files"].append({"path": "LICENSE", "content": APACHE})
    others = site.post("/api/v1/submissions", body, site.token).json()["implementation"]["slug"]
    page = signed_in(site, browser, "keeper", 390)

    upload(page, "a CPU")
    upload(page, EACH_GPU)
    expect(page.get_by_role("status")).to_contain_text("A job was queued")
    expect(page.get_by_role("status")).not_to_contain_text("changed nothing")
    upload(page, EACH_GPU)
    expect(page.get_by_role("status")).to_contain_text("changed nothing")

    page.get_by_role("link", name="copied v1").click()
    page.get_by_role("link", name="take its source down").click()
    preview(page)
    page.get_by_role("button", name="Take down 1 file of 1 kernel").click()
    page.get_by_role("link", name="copied v1").click()
    expect(page.get_by_text("Its owner asked.").first).to_be_visible()
    assert site.get(f"/api/v1/implementations/{others}/source/LICENSE").text == APACHE

    digest = content_digest(next(stocked_once.folder.rglob("reference.py")).read_bytes())
    page.goto(f"/admin/catalog/takedown/add/?reference={digest}")
    preview(page)
    expect(page.get_by_role("heading", name="1 file of 1 problem")).to_be_visible()
    expect(page.get_by_role("cell", name="reference.py")).to_be_visible()
    expect(page.get_by_role("link", name="The problem of")).to_be_visible()

    page.goto("/admin/")
    page.get_by_role("link", name="Upstreams", exact=True).click()
    page.get_by_role("link", name="library-empty").click()
    expect(page.get_by_text("empty is not a known kind of library")).to_be_visible()
