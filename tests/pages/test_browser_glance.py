"""Chromium walks from the home page to a winner's code, and keeps its choices on the way."""

import re

import pytest
from playwright.sync_api import expect

from contests.folders import shipped_folder, shipped_libraries
from contests.saved import save_results
from pages.views.browsing import EXAMPLE_SEARCHES
from tests.helpers.contracts import GPU, made_up
from tests.helpers.installation import Installation, needs_chromium

pytestmark = [pytest.mark.embedded, needs_chromium]

GRID = "/contracts/rmsnorm?hardware=imaginary-g1"
DESKTOP, PHONE = {"width": 1280, "height": 700}, {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A new installation, and a GPU on which Liger wins 20 cases, most of them only in a graph."""
    folder = shipped_folder("rmsnorm")
    names = [one.name.removeprefix("rmsnorm-") for one in folder.entrants[:12]]
    cases = [
        folder.contract.case({"tokens": tokens, "hidden": hidden})
        for hidden in (1024, 3072)
        for tokens in range(1, 11)
    ]
    results = [
        made_up(folder, name, case, 1000 if name == "liger" else 3850, mode)
        for mode, own in {"graph": cases, "device": cases[:1], "eager": cases[:1]}.items()
        for case in own
        for name in names
    ]
    with Installation(tmp_path_factory.mktemp("glanced")) as installation:
        installation.serve("--no-worker")
        save_results(installation.folder / "saved", results)
        quantize = shipped_folder("quantize-fp8")
        sizes = ({"tokens": 1, "hidden": 256, "scales": one} for one in ("token", "block"))
        own = [made_up(quantize, "pytorch", quantize.contract.case(one), 1000) for one in sizes]
        save_results(installation.folder / "saved", own)
        installation.report("import", "contracts", installation.folder / "saved")
        yield installation


def chosen(page, group):
    return page.get_by_role("list", name=group, exact=True).locator("[aria-current]")


def test_the_home_page_has_kinds_few_links_and_examples_that_find_something(site, browser):
    page = browser.new_page(viewport=DESKTOP)
    page.goto(site.url)
    assert page.get_by_role("navigation", name="Site").get_by_role("link").count() == 4
    attention = page.locator(".kind", has=page.get_by_role("heading", name="Attention", exact=True))
    expect(attention).to_contain_text("Prefill attention")
    expect(attention).not_to_contain_text("RMSNorm")
    expect(page.locator("table tbody tr").first).not_to_contain_text("the only one")
    for example in EXAMPLE_SEARCHES:
        page.goto(site.url)
        page.get_by_role("link", name=example).click()
        found = site.get(
            "/api/v1/search", params={"q": page.get_by_role("searchbox").input_value()}
        )
        assert found.json()["bestDeployable"] or found.json()["sourceMatches"], example


def test_a_grid_explains_its_figures_keeps_its_headings_and_leads_to_code(site, browser):
    page = browser.new_page(viewport=DESKTOP, java_script_enabled=False)
    page.goto(site.url + GRID)
    expect(chosen(page, "Mode")).to_have_text("graph")
    expect(page.locator(".modes dt")).to_have_text(["device", "eager", "graph"])
    row = page.locator(".times tbody tr").last
    expect(row).to_contain_text("3.85× faster than PyTorch")
    expect(row.locator(".tint-3").first).to_contain_text("3.85× slower")
    row.scroll_into_view_if_needed()
    expect(page.locator(".times th.library-liger")).to_be_in_viewport()
    row.get_by_role("link", name="50% of limit").click()
    expect(page.locator(":target + dd")).to_contain_text("can pass 100%")
    row.locator(".pick").click()
    expect(page.locator(":target")).to_contain_text(shipped_libraries()["liger"].install_command)
    expect(page.locator(":target")).to_contain_text("def run(")


def test_a_label_names_an_option_only_where_it_is_off_its_default(site, browser):
    page = browser.new_page(viewport=DESKTOP)
    page.goto(f"{site.url}/contracts/quantize-fp8?hardware=imaginary-g1")
    expect(page.locator(".times .group")).to_have_count(2)
    expect(page.locator(".times .group", has_text="scales")).to_contain_text(["scales=block"])
    expect(page.locator(".times")).not_to_contain_text("scales=token")
    expect(page.locator(".key")).to_contain_text("scales=token")


def test_a_phone_narrows_a_grid_and_sees_each_name_beside_its_time(site, browser):
    page = browser.new_page(viewport=PHONE)
    page.goto(site.url + GRID)
    page.get_by_text("Find your shape among 20").click()
    for axis, value in {"hidden": "3072", "tokens": "7"}.items():
        page.get_by_role("list", name=axis).get_by_role("link", name=value).click()
    expect(page.locator(".times .winner")).to_have_count(1)
    for cell in page.locator(".times [data-name]").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= PHONE["width"]
        shown = cell.evaluate("cell => getComputedStyle(cell, '::before').content")
        assert shown == f'"{cell.get_attribute("data-name")}"'
    page.get_by_role("link", name="7 ×").click()
    expect(page.locator(".times .winner")).to_have_count(10)


def test_a_chosen_pass_outlasts_a_contract_that_lacks_it(site, browser):
    page = browser.new_page(viewport=PHONE, java_script_enabled=False)
    page.goto(f"{site.url}/contracts/rmsnorm")
    page.get_by_role("link", name="training", exact=True).click()
    page.get_by_role("link", name="Models", exact=True).click()
    page.get_by_role("link", name="Llama-3.1-8B").first.click()
    page.locator('main a[href^="/contracts/top-p-sampling"]').first.click()
    expect(page.get_by_role("heading", name="Top-p sampling", level=1)).to_be_visible()
    page.get_by_role("link", name="kernelproof", exact=True).click()
    page.get_by_role("link", name=re.compile("^LayerNorm")).click()
    expect(chosen(page, "Pass")).to_have_text("training")


def test_a_chosen_gpu_and_mode_follow_the_reader(site, browser):
    page = browser.new_page(viewport=DESKTOP, java_script_enabled=False)
    page.goto(f"{site.url}/contracts")
    page.get_by_role("link", name=GPU, exact=True).click()
    page.get_by_role("link", name="eager", exact=True).click()
    page.get_by_role("link", name="kernelproof", exact=True).click()
    page.get_by_role("link", name=re.compile("^RMSNorm .*faster")).click()
    page.locator(".times .winner a").click()
    page.get_by_role("link", name="Liger rms_norm", exact=True).first.click()
    expect(page.get_by_text(f"Shape, on {GPU} in eager mode")).to_be_visible()
    page.get_by_role("searchbox").fill("softmax")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Read as")).to_be_visible()
    page.get_by_role("link", name="Models", exact=True).click()
    page.get_by_role("link", name="Llama-3.1-8B").first.click()
    expect(page.locator("select[name=mode]")).to_have_value("eager")
    page.get_by_role("link", name="Contracts", exact=True).click()
    expect(chosen(page, "Device")).to_have_text(GPU)
    expect(chosen(page, "Mode")).to_have_text("eager")
    assert 'href="/contracts">' in site.get("/method?hardware=imaginary-g9&mode=fast").text


def test_a_kernel_that_is_named_for_its_library_says_the_library_once(site, browser):
    page = browser.new_page(viewport=DESKTOP)
    page.goto(f"{site.url}/contracts/mla-decode")
    expect(page.locator(".times thead").first).to_contain_text("FlashMLA")
    expect(page.locator(".times thead").first).not_to_contain_text("vLLM's")
    expect(page.locator("main")).not_to_contain_text("vLLM vLLM")
    page.goto(f"{site.url}/contracts/cross-entropy?pass=training")
    expect(page.locator("main")).to_contain_text("FLA cross_entropy_loss")
    expect(page.locator("main")).not_to_contain_text("Flash Linear Attention FLA")
