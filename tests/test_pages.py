import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from pages.highlighting import highlight_lines
from tests.exports import FAST_SOURCE, SLOW_SOURCE, Export, id_of

ATTACK = '<img src=x onerror="alert(1)">'
PAGES = ["/", "/operations/gpumode-add", "/implementations/add-2", f"/runs/{id_of('second')}"]


@pytest.mark.parametrize("path", PAGES)
def test_strangers_text_stays_text(load, client, path):
    export = Export()
    sources = [f"# {ATTACK} {number}\n".encode() for number in (1, 2)]
    for number, source in enumerate(sources, 1):
        row = export.implementation(number, source, file_name=f"{ATTACK}.py", title=ATTACK)
        row["manifest"]["metadata"] = {"authors": [{"name": ATTACK}], "description": f"`{ATTACK}`"}
    export.run("first", 1, 0.002, gpu=ATTACK)
    export.run("second", 2, 0.001, gpu=ATTACK)
    for line in export.lines:
        if "name" in line["row"]:
            line["row"]["name"] = ATTACK
    export.lines[0]["row"]["policy"]["url"] = "javascript:alert(1)"
    load(export, *sources)
    html = client.get(path).text
    assert "&lt;img" in html
    assert "<img" not in html
    assert "javascript:" not in html


@pytest.mark.parametrize(
    "path",
    ["/implementations/x", "/operations/x", "/operations/gpumode-add?cohort=x", "/runs/x", "/x"],
)
def test_an_unknown_page_is_a_404_page(catalog, client, path):
    response = client.get(path)
    assert (response.status_code, response["Content-Type"]) == (404, "text/html; charset=utf-8")


def test_an_empty_catalog_says_what_to_do(db, client):
    assert "kernelproof import" in client.get("/").text


@pytest.mark.parametrize("language", ["python", "cpp", "text"])
@pytest.mark.parametrize(
    ("text", "count"),
    [("", 0), ("a", 1), ("\n\na\n\n", 4), ("a\r\nb\r\n", 2), ("a\rb\fc\n", 1), ('"""a\nb"""\n', 2)],
)
def test_highlighted_lines_are_the_lines_git_counts(language, text, count):
    assert len(highlight_lines(text, language)) == count


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="no Chromium")
def test_a_browser_walks_from_the_home_page_to_a_line_of_source(installation):
    installation.serve("--no-starter")
    export = Export()
    for number, source in enumerate((SLOW_SOURCE, FAST_SOURCE), 1):
        export.implementation(number, source)
        export.run(str(number), number, 0.0008 / number)
        (installation.folder / f"{number}.py").write_bytes(source)
    installation.report("import", "kernelindex", export.write(installation.folder / "export"))
    installation.report("mirror", installation.folder)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        errors = []
        page.on("console", lambda message: errors.append(message.text))
        page.goto(installation.url)
        page.get_by_role("link", name="Add", exact=True).click()
        page.get_by_role("link", name="submission 2").last.click()
        expect(page.get_by_role("link", name="#1 of 2")).to_be_visible()
        expect(page.get_by_text("from 800.0 µs to 400.0 µs")).to_be_visible()
        page.get_by_label("Line 6").click()
        assert page.locator(":target").inner_text().strip() == "torch.add(a, b, out=out)"
        assert page.locator(".source").first.text_content() == FAST_SOURCE.decode()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.get_by_role("link", name="reported").first.click()
        expect(page.get_by_role("heading", name="Evidence levels")).to_be_visible()
        assert errors == []
