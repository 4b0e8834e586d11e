import io
import zipfile
from textwrap import dedent

import pytest
from django.db import transaction
from django.urls import resolve

from catalog.models import Implementation, Skill
from catalog.skills.archives import NOTICE_NAME
from pages.urls import urlpatterns
from runner.spec import content_digest
from tests.helpers import libraries
from tests.helpers.skills import repository, skill_file
from tests.helpers.upstreams import MIT, write_files
from tests.pages.test_pages import ATTACK, crawl

INDEX = "/.well-known/agent-skills/index.json"
MARK = "zeppelin"


def names(response):
    return [row["name"] for row in response.json()["skills"]]


def everything_served(client):
    """All that any address gives of the skills, with archives unpacked."""
    slugs = list(Skill.objects.values_list("slug", flat=True))
    paths = ["/skills", "/skills?q=tile", "/search?q=skills"]
    for slug in slugs:
        tails = ["?include=text", "/source/SKILL.md", "/source/notes.md", "/archive.zip"]
        tails += [f"/diff/{other}{form}" for other in slugs for form in ("", "/patch")]
        paths += [f"/skills/{slug}{tail}" for tail in tails]
    addresses = [prefix + path for path in paths for prefix in ("", "/api/v1")]
    addresses += [INDEX, *(f"/skills/{slug}{INDEX}" for slug in slugs)]
    answers = {}
    for address in addresses:
        response = client.get(address)
        assert response.status_code in (200, 404), address
        answers[address] = response.content
        if response["Content-Type"] == "application/zip":
            answers[address] = b"".join(unpacked(response.content).values())
    return answers


def unpacked(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def marked(client):
    return [address for address, body in everything_served(client).items() if MARK.encode() in body]


def test_a_takedown_stops_a_skills_bytes_everywhere_until_it_is_lifted(command, client, tmp_path):
    body, head = f"# {MARK}\n\nRun `make {MARK}`.\n", f"metadata:\n  author: {MARK}\n"
    files = {
        "skills/tune/SKILL.md": skill_file("tune", body, f"Tunes tile sizes, {MARK}", head),
        "skills/tune/notes.md": MARK,
        "skills/other/SKILL.md": skill_file("other"),
    }
    command("import", "skills", repository(tmp_path / "one", files))
    command("import", "skills", repository(tmp_path / "two", {"SKILL.md": skill_file("alike")}))
    before = marked(client)
    assert {INDEX, "/search?q=skills", "/api/v1/skills/tune/archive.zip"} <= set(before)
    assert names(client.get(f"/api/v1/search?q={MARK}")) == ["tune"]

    report = command("takedown", "tune", "--file", "notes.md", "--reason", "Its author asked.")
    assert report["skills"] == ["tune"]
    command("import", "skills", tmp_path / "one")
    assert marked(client) == []
    assert names(client.get(f"/api/v1/search?q={MARK}")) == []
    assert names(client.get(INDEX)) == ["alike", "other"]
    assert "Its author asked." in client.get("/skills/tune").text

    command("takedown", "tune", "--lift")
    assert marked(client) == before


def test_a_skill_without_terms_is_listed_and_not_served(command, client, tmp_path):
    text = skill_file("tune", f"Run `make {MARK}`.\n", head="license: Proprietary\n")
    report = command("import", "skills", repository(tmp_path / "one", {"SKILL.md": text}))
    assert "Skills with no open licence" in report["warnings"][0]
    assert marked(client) == []
    assert (names(client.get(INDEX)), names(client.get("/api/v1/skills"))) == ([], ["tune"])


def test_a_name_stays_with_its_first_holder_even_under_a_takedown(command, client, tmp_path):
    for publisher in ("one", "two"):
        files = {"SKILL.md": skill_file("tune", publisher)}
        command("import", "skills", repository(tmp_path / publisher, files))
    command("import", "skills", repository(tmp_path / "one", {"more.md": "More"}, day=2))
    (entry,) = client.get(INDEX).json()["skills"]
    assert unpacked(client.get(entry["url"]).content)["more.md"] == b"More"
    command("takedown", content_digest(b"More"), "--reason", "Asked.")
    assert names(client.get(INDEX)) == []


def test_an_archive_has_the_files_and_their_notice_and_is_the_same_anywhere(
    command, client, tmp_path
):
    files = {"SKILL.md": skill_file("tune").encode(), NOTICE_NAME: b"From another index"}
    folder = repository(tmp_path / "one", {f"tune/{path}": body for path, body in files.items()})
    with transaction.atomic():
        command("import", "skills", folder)
        first = client.get("/api/v1/skills/tune/archive.zip").content
        transaction.set_rollback(True)
    command("import", "skills", folder, "--revision", "HEAD")
    assert client.get("/api/v1/skills/tune/archive.zip", HTTP_HOST="localhost").content == first
    assert client.get(INDEX).json()["skills"][0]["digest"] == content_digest(first)
    contents = unpacked(first)
    assert MIT.strip() in contents.pop(f"_{NOTICE_NAME}").decode()
    assert contents == files


def test_a_skill_and_its_librarys_kernels_link_to_each_other(command, client, tmp_path):
    files = {path: dedent(text) for path, text in libraries.TILEGYM.items()}
    folder = write_files(tmp_path / "library", files)
    command("import", "library", folder)
    kernel = Implementation.objects.order_by("slug").last()
    write_files(folder, {"skills/tune/SKILL.md": skill_file("tune", f"See `{kernel.entry_path}`.")})
    write_files(folder, {"LICENSE": MIT})
    command("import", "skills", folder)
    dossier = client.get("/api/v1/skills/tune").json()
    assert dossier["kernelCount"] == Implementation.objects.count()
    assert dossier["kernels"][0]["namedPath"] == kernel.entry_path
    assert f'href="/implementations/{kernel.slug}"' in client.get("/skills/tune").text
    assert 'href="/skills/tune"' in client.get(f"/implementations/{kernel.slug}").text


def test_skills_are_found_by_their_words_and_by_each_other(catalog, command, client, tmp_path):
    descriptions = {
        "one/debug-crash": "Debugging CUDA crashes with logs",
        "one/tune": "Profiling cuTile launches 内核",
        "two/sanitize": "Finds the cause of a CUDA crash",
    }
    for path, description in descriptions.items():
        publisher, name = path.split("/")
        files = {f"{name}/SKILL.md": skill_file(name, description=description)}
        command("import", "skills", repository(tmp_path / publisher, files))
    for query, expected in {
        "how do I debug a CUDA crash": ["debug-crash", "sanitize"],
        "cuda crash -logs": ["sanitize"],
        "profile cutile": ["tune"],
        "内核": ["tune"],
        "skills": ["debug-crash", "sanitize", "tune"],
        "add": [],
        "": [],
    }.items():
        assert names(client.get("/api/v1/search", {"q": query})) == expected, query
    answer = client.get("/api/v1/search?q=crash").json()
    assert (answer["interpretation"], answer["hints"], answer["matches"]) == (
        "Agent skills",
        [],
        [],
    )
    assert 'href="/skills/sanitize"' in client.get("/search?q=crash").text
    (similar,) = client.get("/api/v1/skills/sanitize").json()["similar"][:1]
    assert similar["slug"] == "debug-crash"
    assert {"crash", "cuda"} <= set(similar["sharedWords"])


@pytest.mark.parametrize("query", [{}, {"q": "tile"}])
def test_the_list_is_paged_in_few_queries(
    command, client, tmp_path, query, django_assert_max_num_queries
):
    files = {f"{name}/SKILL.md": skill_file(name) for name in "edcba"}
    command("import", "skills", repository(tmp_path / "one", files))
    with django_assert_max_num_queries(5):
        first = client.get("/api/v1/skills", {**query, "limit": 3})
    rest = client.get("/api/v1/skills", {**query, "cursor": first.json()["nextCursor"]})
    assert names(first) + names(rest) == list("abcde")


def test_every_link_leads_somewhere_and_a_skills_text_stays_text(command, client, tmp_path):
    tags = "".join(chr(0xE0000 + ord(character)) for character in ATTACK)
    body = (
        f"# {ATTACK}\n\n{ATTACK} <!-- A comment --> {tags}\n\n[a](javascript:alert(1)) "
        f'[b](notes.md) [c](missing.md) [d](//example.org) [e](https://example.org "{ATTACK}") '
        f"![{ATTACK}](https://example.org/pixel)\n\n| f |\n|:-:|\n| g |\n\n"
        f"```{ATTACK}\n{ATTACK}\n```\n"
    )
    text = skill_file("tune", body, f"'{ATTACK}'", f"metadata:\n  author: '{ATTACK}'\n")
    files = {"SKILL.md": text, "notes.md": "", f"{ATTACK} #?.py": f"'{tags}' < 1", "a.png": b"\0"}
    command("import", "skills", repository(tmp_path / "one", files))
    changes = {"notes.md": tags, "b.py": f"# {tags}", "a.png": b"\0\1"}
    command("import", "skills", repository(tmp_path / "one", changes, day=2))
    pages = {path: html for path, html in crawl(client, "/skills").items() if "/skills" in path}
    assert {resolve(path.partition("?")[0]).url_name for path in pages} == {
        route.name for route in urlpatterns if str(route.pattern).startswith("skills")
    }
    for path, html in pages.items():
        for unsafe in ("<img src=x", 'href="javascript', ' style="', 'src="http', 'href="//'):
            assert unsafe not in html, path
        assert tags not in html, path
    html = client.get("/api/v1/skills/tune?include=text").json()["text"]["html"]
    assert "&lt;!-- A comment --&gt;" in html
    assert '<a href="/skills/tune/source/notes.md">b</a> <a>c</a>' in html
