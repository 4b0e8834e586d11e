import re
from html import unescape
from urllib.parse import urldefrag, urljoin

import pytest
from django.conf import settings
from django.core.cache import caches
from django.db.models import QuerySet
from django.urls import resolve
from django.utils.html import strip_tags

from catalog.models import Implementation
from evidence.models import Cohort, Run
from evidence.retractions import retract
from mirror.starter import load_starter
from pages import highlighting
from pages.highlighting import highlight_lines
from pages.urls import urlpatterns
from runner.spec import content_digest
from tests.helpers.contracts import load_rmsnorm
from tests.helpers.exports import FAST_SOURCE, SLOW_SOURCE, Export, id_of

ATTACK = '<img src=x onerror="alert(1)">'
LISTS = [
    *("/", "/search", "/operations", "/implementations", "/projects", "/hardware", "/records"),
    *("/sources", "/cohorts", "/compare", "/evidence"),
]


def text_of(response):
    return " ".join(unescape(strip_tags(response.text)).split())


def crawl(client, *starts, skipped="^$"):
    """Every page that links lead to, by address. Links into the API are fetched, not followed."""
    pages, waiting, seen = {}, list(starts), set(starts)
    while waiting:
        address = waiting.pop()
        response = client.get(address)
        assert response.status_code == 200, address
        if address.startswith("/api/"):
            # A download holds its place until it is read. Only a source file may be empty.
            assert response.getvalue() or "/source/" in address, address
            continue
        pages[address] = response.text
        for link in re.findall(r'<a [^>]*href="([/?][^"]*)"', response.text):
            target = urldefrag(urljoin(address, unescape(link))).url
            # Each page's link to sign in leads to the same form.
            target = "/login" if target.startswith("/login?") else target
            # Filters combine without end, so only the first of a kind is followed.
            query = target.partition("?")[2]
            is_new = target not in seen and not re.search(skipped, target)
            if is_new and "&" not in query and query.count("%3A") < 2:
                seen.add(target)
                waiting.append(target)
    return pages


def test_every_link_leads_somewhere_and_strangers_text_stays_text(load, client):
    export = Export()
    sources = [f"# {ATTACK} {number}\ntl.dot()\n".encode() for number in (1, 2)]
    for number, source in enumerate(sources, 1):
        row = export.implementation(number, source, file_name=f"{ATTACK}.py", title=ATTACK)
        row["manifest"]["metadata"] = {"authors": [{"name": ATTACK}], "description": f"`{ATTACK}`"}
    export.run("first", 1, 0.002, gpu=ATTACK, observedAt="2026-01-01T00:00:00.000Z")
    export.run("second", 2, 0.001, gpu=ATTACK)
    for line in export.lines:
        line["row"] |= {key: ATTACK for key in ("name", "family") if key in line["row"]}
    export.lines[0]["row"]["policy"]["url"] = "javascript:alert(1)"
    load(export, *sources)
    searches = [f"/search?q={query}" for query in (ATTACK, "gpumode-add", "code:onerror", "add-2")]
    pages = crawl(client, *LISTS, *searches, f"/projects?name={ATTACK}")
    for address, html in pages.items():
        assert "<img src=x" not in html, address
        assert "javascript:" not in html, address
    assert sum("&lt;img" in html for html in pages.values()) > 15
    reached = {resolve(address.partition("?")[0]).url_name for address in pages}
    named = {route.name for route in urlpatterns if "skill" not in (route.name or "")}
    unlinked = {"cohort", "for-agents", "logout", "measure", "submission"}
    for_accounts = {"account", "password", "revoke-token", "forecast", "cancel", "correction"}
    for_contracts = {"contract", "shape", "bench", "edge-case"}
    for_profiles = {"profiles", "ask-for-profile"}
    assert named - reached == unlinked | for_accounts | for_contracts | for_profiles


def test_every_link_of_a_contract_leads_somewhere(db, client, tmp_path):
    load_rmsnorm(tmp_path)
    pages = crawl(client, "/", skipped=r"^/(search|compare|diffs|skills|records|cohorts)")
    assert {"/contracts/rmsnorm", "/implementations/rmsnorm-liger"} <= {
        address.partition("?")[0] for address in pages
    }


@pytest.mark.parametrize(
    ("path", "status", "named"),
    [
        *((f"/{kind}/x", 404, "x") for kind in ("implementations", "operations", "runs")),
        *((f"/{kind}/x", 404, "x") for kind in ("projects", "hardware", "cohorts")),
        ("/operations/gpumode-add?cohort=x", 404, "cohort"),
        ("/implementations/add-2/source/other.py", 404, "other.py"),
        ("/implementations/add-3/source", 404, "No source"),
        ("/diffs/add-1/add-3", 404, "add-3"),
        ("/diffs/add-1/add-2?view=wide", 400, "view"),
        ("/diffs?old=add-1", 400, "new"),
        ("/records?cursor=x", 400, "cursor"),
        ("/search?q=%00", 400, "q"),
        ("/x", 404, "address"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_fault(catalog, client, path, status, named):
    response = client.get(path)
    assert (response.status_code, response["Content-Type"]) == (status, "text/html; charset=utf-8")
    assert named in response.text.partition("</h1>")[2].partition("</p>")[0]


@pytest.mark.parametrize("path", [path for path in LISTS if path != "/evidence"])
def test_an_empty_catalog_says_what_to_do(db, client, path):
    advice = {"/search": "Use fewer words", "/compare": "Tick two"}.get(path, "kernelproof import")
    assert advice in text_of(client.get(path))


def test_the_next_page_keeps_the_filters_and_the_scale(catalog, client):
    key = Run.objects.get(public_id=id_of("first")).cohort.key
    address, ratios = f"/cohorts/{key}?limit=1", []
    while address:
        html = client.get(address).text
        ratios += re.findall(r"([\d.]+)×", html)
        following = re.search(r'rel="next" href="([^"]+)"', html)
        address = following and urljoin(address, unescape(following[1]))
    assert ratios == ["1.00", "1.50", "2.00"]


def test_a_replaced_line_stands_beside_its_replacement(catalog, client):
    chosen = client.get("/diffs", {"old": id_of("add-1"), "new": "add-2"})
    assert chosen["Location"] == "/diffs/add-1/add-2"
    html = client.get("/diffs/add-1/add-2?view=split").text
    (row,) = [row for row in html.split("<tr>") if 'class="del"' in row]
    cells = [unescape(strip_tags(cell)).strip() for cell in row.split("</td>")[:2]]
    assert cells == ["out.copy_(a + b)", "torch.add(a, b, out=out)"]


def test_long_files_and_diffs_are_cut_and_say_so(load, client):
    export, sources = Export(), [b"a\n" * 10_001, b"b\n"]
    for number, source in enumerate(sources, 1):
        export.implementation(number, source, file_name="notes.txt")
    load(export, *sources)
    assert "These are its first 10,000 lines" in client.get("/implementations/add-1/source").text
    assert "These are 150 lines of it" in client.get("/implementations/add-1").text
    assert "The patch has 6,002 more lines" in client.get("/diffs/add-1/add-2").text


def test_source_is_highlighted_once_and_a_takedown_outranks_the_cache(
    catalog, client, command, monkeypatch
):
    caches["highlighted"].clear()
    paths = ["/implementations/add-2/source", "/implementations/add-2", "/diffs/add-1/add-2"]
    first = [client.get(path).text for path in paths]
    assert all("torch" in html for html in first)
    monkeypatch.delattr(highlighting, "highlight")
    assert [client.get(path).text for path in paths] == first
    command("takedown", content_digest(FAST_SOURCE), "--reason", "Asked for")
    assert not any("torch" in client.get(path).text for path in paths)


def test_a_failure_does_not_quote_source_that_has_no_terms(catalog, client):
    quote = SLOW_SOURCE.decode().splitlines()[-2].strip()
    kernel = Implementation.objects.filter(slug="add-1")
    failed = Run.objects.filter(status="compile_error")
    QuerySet.update(failed, reason=quote, implementation=kernel.get())
    paths = [f"/api/v1/runs/{id_of('broken')}", f"/runs/{id_of('broken')}"]
    paths.append("/api/v1/implementations/add-1")
    assert all(quote in client.get(path).text for path in paths)
    kernel.update(terms=None)
    assert not any(quote in client.get(path).text for path in paths)


def test_a_tie_is_drawn_as_one_and_breaks_no_record(db, client):
    load_starter(settings.STARTER_DIR)
    page = client.get("/operations/starter-vector-add")
    assert page.text.count('class="tied') == 3
    assert "a tie" in text_of(page)
    fallen = [entry["operation"]["slug"] for entry in client.get("/api/v1/feed").json()["entries"]]
    assert "starter-softmax" in fallen
    assert "starter-vector-add" not in fallen


@pytest.mark.parametrize("language", ["python", "cpp", "text"])
@pytest.mark.parametrize(
    ("text", "count"),
    [("", 0), ("a", 1), ("\n\na\n\n", 4), ("a\r\nb\r\n", 2), ("a\rb\fc\n", 1), ('"""a\nb"""\n', 2)],
)
def test_highlighted_lines_are_the_lines_git_counts(language, text, count):
    assert len(highlight_lines(text, language)) == count


def test_a_cohort_with_no_ranked_run_links_to_no_ranking(catalog, client):
    cohort = Cohort.objects.ranked().first()
    for run in cohort.runs.all():
        retract(run, "Wrong")
    assert (
        "No run holds a place" in crawl(client, f"/cohorts/{cohort.key}")[f"/cohorts/{cohort.key}"]
    )
