"""Chromium and the clients on a private installation: submitting, moderating and reading."""

import asyncio
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from mcp import Client, StdioServerParameters
from playwright.sync_api import expect

from tests.helpers.exports import FAST_SOURCE
from tests.helpers.flashinfer_logs import Log
from tests.helpers.installation import PATIENCE_S, ROOT, Installation, needs_chromium, wait_until
from tests.helpers.service import accepted, send

PASSWORD = "a long enough phrase"
RAISING_SOURCE = (
    b"# Released under GPLv3.\ndef custom_kernel(data):\n    raise OSError('my slip')\n"
)

pytestmark = [
    pytest.mark.embedded,
    needs_chromium,
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, stocked_once):
    with Installation(tmp_path_factory.mktemp("team"), copy_of=stocked_once) as site:
        site.token = stocked_once.token
        site.environment["KERNELPROOF_PRIVATE"] = "1"
        for account in (["ada"], ["keeper", "--operator"]):
            command = [*site.program, "account", *account]
            subprocess.run(command, input=PASSWORD, text=True, env=site.environment, check=True)
        site.serve("--no-starter")
        wait_until(lambda: site.query("select 1 from jobs_worker"))
        yield site


def signed_in(site, browser, name, path, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(site.url + path)
    expect(page.get_by_text("This installation is private")).to_be_visible()
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url(site.url + path)
    return page


def assert_fits_and_is_accessible(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response
    assert [v["id"] for v in found["violations"] if v["impact"] in ("serious", "critical")] == []


def fill_in(page, source, name="mine", licence="LicenseRef-Acme"):
    page.get_by_role("banner").get_by_role("link", name="Submit").click()
    page.get_by_label("Operation").select_option("gpumode-add")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Licence").fill(licence)
    files = {"LICENSE": b"For staff only.", "kernel.py": source}
    page.get_by_label("Files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": body} for name, body in files.items()]
    )


def submit_and_wait(page):
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("done", timeout=PATIENCE_S * 1000)


def test_an_author_on_a_phone_submits_revises_and_reads_their_own_errors(site, browser):
    page = signed_in(site, browser, "ada", "/operations/gpumode-add", 390)
    fill_in(page, FAST_SOURCE, name="My Kernel")
    expect(page.locator("#id_name_error")).to_contain_text("with no spaces")
    expect(page.get_by_label("Measure on")).to_have_value("cpu")
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose the files again")
    expect(page.get_by_label("Name")).to_have_accessible_description(re.compile("no spaces"))
    assert_fits_and_is_accessible(page)

    fill_in(page, FAST_SOURCE)
    expect(page.get_by_role("status")).to_contain_text("your first kernel for this operation")
    submit_and_wait(page)
    expect(page.get_by_role("link", name="passed")).to_be_visible()
    page.get_by_role("link", name="mine v1").click()
    assert page.locator(".source").first.text_content() == FAST_SOURCE.decode()

    fill_in(page, FAST_SOURCE, name="renamed")
    expect(page.get_by_role("status")).to_contain_text("This is no new revision: mine v1")
    submit_and_wait(page)
    expect(page.get_by_role("status")).to_contain_text("It took the name")

    fill_in(page, RAISING_SOURCE, licence="MIT")
    expect(page.get_by_role("status")).to_contain_text("a new revision, mine v2, after renamed v1")
    submit_and_wait(page)
    expect(page.get_by_text("Licence unknown")).to_be_visible()
    expect(page.get_by_text("my slip")).to_be_visible()
    page.get_by_role("link", name="ada", exact=True).click()
    expect(page.get_by_role("link", name=re.compile("^(mine|renamed) v"))).to_have_count(2)
    assert_fits_and_is_accessible(page)
    page.get_by_role("link", name="mine v2").click()
    page.locator(".rows a").click()
    expect(page.get_by_text("my slip").first).to_be_visible()
    expect(page.locator(".level")).to_have_count(0)

    # On one connection, and so from one process's cache.
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    with httpx.Client() as client:
        own = {"Cookie": f"sessionid={cookies['sessionid']}"}
        for _ in range(2):
            assert "my slip" in client.get(page.url, headers=own).text
            other = client.get(page.url, headers={"Authorization": f"Bearer {site.token}"})
            assert (other.status_code, "my slip" in other.text) == (200, False)
            assert client.get(page.url).status_code == 401

    page.get_by_role("link", name="ada", exact=True).click()
    page.get_by_role("button", name="Make a token").click()
    headers = {"Authorization": f"Bearer {page.locator('pre').inner_text().partition('=')[2]}"}
    assert "my slip" in site.get("/api/v1/submissions/ada-mine-v2", headers=headers).text
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("You have no token")).to_be_visible()
    assert site.get("/api/v1/sources", headers=headers).status_code == 401
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    site.report("export", "public.jsonl")
    assert "ada-mine-v1" not in (site.folder / "public.jsonl").read_text()


def test_an_operator_goes_from_a_kernel_to_a_retraction_a_takedown_and_a_cancellation(
    site, browser
):
    slug = accepted(send(site, "doubtful", FAST_SOURCE))
    page = signed_in(site, browser, "keeper", f"/submissions/{slug}", 1280)
    page.get_by_role("link", name="passed").click(timeout=PATIENCE_S * 1000)
    page.get_by_role("link", name="Retract this run").click()
    expect(page.get_by_role("link", name="doubtful v1 on")).to_be_visible()
    page.get_by_label("Reason").fill("It read a cached output.")
    page.get_by_role("button", name="Save", exact=True).click()
    page.locator("#result_list").get_by_role("link", name="doubtful v1 on").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("retracted")
    page.goto(f"{site.url}/submissions/{slug}")
    expect(page.get_by_role("link", name="retracted")).to_be_visible()
    expect(page.locator(".level")).to_have_count(0)
    run = page.request.get(f"{site.url}/api/v1/submissions/{slug}").json()["jobs"][0]["run"]
    assert (run["status"], run["evidence"], run["primary"]) == ("retracted", None, None)
    assert run["retracted"]["reason"] == "It read a cached output."

    page.get_by_role("link", name="Measure it here").click()
    page.get_by_label("Measure on").select_option("cuda")
    page.get_by_role("button", name="Queue it").click()
    page.get_by_role("link", name="doubtful v1").click()
    expect(page.get_by_role("link", name="Measure it here")).to_be_visible()
    page.get_by_role("link", name="take its source down").click()
    page.get_by_label("Reason").fill("Its owner asked.")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("link", name="doubtful v1")).to_be_visible()
    assert not site.query("select 1 from catalog_takedown")
    page.get_by_role("button", name="Take down 1 file of 1 kernel").click()
    page.get_by_role("link", name="doubtful v1").click()
    expect(page.get_by_text("Its owner asked.").first).to_be_visible()
    page.get_by_role("link", name="see or lift its takedowns").click()
    act_on_first_row(page, "lift", "Lifted: 1.")

    page.goto(f"{site.url}/admin/jobs/job/?state__exact=queued")
    act_on_first_row(page, "cancel", "Cancelled: 1.")
    page.goto(f"{site.url}/submissions/{slug}")
    expect(page.get_by_text("cancelled", exact=True)).to_be_visible()

    page.goto(f"{site.url}/admin/api/account/")
    page.get_by_role("link", name="keeper", exact=True).click()
    page.get_by_label("Is operator").uncheck()
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("This is the last operator")).to_be_visible()


def act_on_first_row(page, action, answer):
    page.locator(".action-select").first.check()
    page.locator("select[name=action]").select_option(action)
    page.get_by_role("button", name="Go").click()
    expect(page.get_by_text(answer)).to_be_visible()


def test_each_client_sends_its_token(site, monkeypatch):
    slug = accepted(send(site, "shared", FAST_SOURCE, license="LicenseRef-Acme"))
    api = ("--api", f"{site.url}/api/v1")
    (site.folder / "calls.log").write_text(Log(gpu="NVIDIA H200").norms(1).text)

    async def source_by_mcp(*options):
        arguments = [str(ROOT / "manage.py"), "mcp", *options]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=site.environment)
        async with Client(server, read_timeout_seconds=PATIENCE_S) as client:
            return (await client.call_tool("source", {"implementation": slug})).structured_content

    def assert_mcp_reads(*options):
        # In a thread, since Playwright may have left its event loop in this one.
        with ThreadPoolExecutor() as pool:
            source = pool.submit(asyncio.run, source_by_mcp(*options)).result()
        assert source["content"].startswith(FAST_SOURCE.decode())

    assert "KERNELPROOF_TOKEN" in site.run("search", "add", *api).stderr
    assert_mcp_reads()
    monkeypatch.setitem(site.environment, "KERNELPROOF_TOKEN", site.token)
    assert_mcp_reads(*api)
    site.report("search", "add", *api)
    site.report("diagnose", "calls.log", "--workloads", *api)
    site.report("vendor", slug, "copy", *api)
    assert "for internal use only" in (site.folder / f"copy/{slug}.NOTICE.txt").read_text()
