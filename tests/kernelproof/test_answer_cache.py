"""On a real server, whose processes learn of writes only through the database."""

import httpx
import pytest
from django.db import connection

from catalog.db.changes import current_marks, unwatch, watch
from catalog.models import Takedown
from tests.helpers.exports import FAST_SOURCE, id_of, small_export
from tests.helpers.installation import PATIENCE_S, Installation
from tests.helpers.problems import write_checkout

KERNEL = "/api/v1/implementations/add-2?include=source"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("cached")) as installation:
        folder = installation.folder
        (folder / "2.py").write_bytes(FAST_SOURCE)
        installation.report("import", "kernelindex", small_export().write(folder / "export"))
        installation.report("import", "reference-kernels", write_checkout(folder / "rk"))
        installation.report("mirror", folder / "2.py")
        installation.serve("--no-starter")
        yield installation


def answers(site, path):
    """Each on a new connection, so that every process gets some."""
    return [site.get(path) for _ in range(12)]


def test_an_answer_is_repeated_and_can_be_revalidated(site):
    repeated = answers(site, "/api/v1/runs")
    assert len({answer.json()["generatedAt"] for answer in repeated}) <= 2
    assert repeated[-1].headers["Access-Control-Allow-Origin"] == "*"
    headers = {"If-None-Match": repeated[0].headers["ETag"]}
    assert httpx.get(f"{site.url}/api/v1/runs", headers=headers).status_code == 304
    plain = httpx.get(f"{site.url}/api/v1/runs", headers={"Accept-Encoding": "identity"})
    assert "Content-Encoding" not in plain.headers


def test_one_readers_odd_header_does_not_change_anothers_page(site):
    path, odd = "/projects?name=%C3%A9", {"Content-Type": "text/plain; charset=latin-1"}
    for _ in range(12):
        httpx.get(site.url + path, headers=odd, timeout=PATIENCE_S)
    assert all('value="é"' in answer.text for answer in answers(site, path))


def test_no_process_serves_a_withdrawn_rank_or_source_or_hides_a_job(site):
    def seen(read):
        return {read(answer.json()) for answer in answers(site, KERNEL)}

    assert seen(lambda kernel: len(kernel["measuring"]["jobs"])) == {0}
    site.report("measure", "add-2")
    assert seen(lambda kernel: len(kernel["measuring"]["jobs"])) == {1}
    assert site.get("/implementations/add-2").headers["Cache-Control"] == "no-store"

    source, rival = "/api/v1/implementations/add-2/source", "/implementations/add-3"
    assert {answer.status_code for answer in answers(site, source)} == {200}
    site.report("takedown", "add-2", "--reason", "Asked for")
    assert {answer.status_code for answer in answers(site, source)} == {404}
    assert all("#1 of 2" in answer.text for answer in answers(site, rival))
    site.report("takedown", "add-2", "--lift")

    token = site.report("token", "create", "moderator", "--scope=moderate")["token"]
    assert all("#2 of 3" in answer.text for answer in answers(site, rival))
    httpx.post(
        f"{site.url}/api/v1/runs/{id_of('second')}/retraction",
        json={"reason": "Wrong"},
        headers={"Authorization": f"Bearer {token}"},
        timeout=PATIENCE_S,
    ).raise_for_status()
    assert all("#1 of 2" in answer.text for answer in answers(site, rival))


@pytest.mark.django_db(transaction=True)
def test_any_write_leaves_a_new_mark_and_nothing_is_kept_without_the_triggers():
    seen = [current_marks()]
    Takedown.objects.create(digest="sha256:0", reason="Asked for")
    for sql in ("UPDATE catalog_takedown SET reason = 'x'", "DELETE FROM catalog_takedown"):
        seen.append(current_marks())
        with connection.cursor() as cursor:
            cursor.execute(sql)
    assert len({*seen, current_marks()}) == 4
    unwatch()
    assert current_marks() == ()
    watch()
    assert current_marks() not in [(), *seen]


def test_what_searches_share_is_forgotten_at_a_write(site):
    def leaders(word):
        """Each is a new address, so that no kept answer serves it."""
        found = (site.get(f"/api/v1/search?q=add&{word}={n}").json() for n in range(12))
        return {answer["groups"]["exact"][-1]["runId"] for answer in found}

    assert leaders("before") == {id_of("first")}
    token = site.report("token", "create", "moderator", "--scope=moderate")["token"]
    httpx.post(
        f"{site.url}/api/v1/runs/{id_of('first')}/retraction",
        json={"reason": "Wrong"},
        headers={"Authorization": f"Bearer {token}"},
        timeout=PATIENCE_S,
    ).raise_for_status()
    assert leaders("after") == {id_of("third")}
