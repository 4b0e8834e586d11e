import re
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils.html import strip_tags

from api.models import Account, Allowance, Token
from catalog.licenses import standard_text
from catalog.models import Problem, Takedown
from jobs.models import Job
from mirror.models import Subscription
from tests.helpers.exports import FAST_SOURCE, id_of
from tests.helpers.writing import submission

pytestmark = pytest.mark.usefixtures("measurable")

REASON = {"reason": "It read a cached output."}
TAKEDOWN_FORM = "/admin/catalog/takedown/add/"
WRITES = [
    ("submit", "submissions", submission()),
    ("measure", "implementations/add-2/measurements", {"device": "cpu"}),
    ("moderate", f"runs/{id_of('second')}/retraction", REASON),
    ("moderate", "implementations/add-2/takedown", REASON),
]


@pytest.fixture
def operator(client, db):
    client.force_login(Account.objects.create_superuser("operator"))
    return client


@pytest.mark.parametrize(("scope", "path", "body"), WRITES, ids=[path for _, path, _ in WRITES])
def test_each_write_needs_a_live_token_with_its_scope(writer, client, command, scope, path, body):
    anonymous = client.post(f"/api/v1/{path}", body, "application/json")
    assert (anonymous.status_code, anonymous["WWW-Authenticate"]) == (401, "Bearer")
    others = [f"--scope={one}" for one in ("submit", "measure", "moderate") if one != scope]
    assert writer("author-c", *others)(path, body).json()["code"] == "SCOPE_MISSING"
    post = writer("author-b", f"--scope={scope}")
    assert post(path, body).status_code in (200, 201)
    Account.objects.update(is_active=False)
    assert post(path, body).status_code == 401
    Account.objects.update(is_active=True)
    command("token", "revoke", command("token", "list")["tokens"][-1]["prefix"])
    assert post(path, body).status_code == 401


def test_only_a_hash_of_a_token_is_stored(writer):
    secret = writer().token
    assert secret[-40:] not in repr(list(Token.objects.values()))


def test_a_token_waits_for_the_next_hour_and_others_do_not(writer):
    post = writer("author-b", "--writes-per-hour=2")
    answers = [post("submissions", submission()) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [201, 200, 429]
    assert 3500 < int(answers[-1]["Retry-After"]) <= 3600
    assert writer("author-c")("submissions", submission()).status_code == 201
    Allowance.objects.update(started_at=F("started_at") - timedelta(hours=1))
    assert post("submissions", submission()).status_code == 200


@pytest.mark.parametrize("arguments", [("create", "A B"), ("create",), ("revoke", "kp_nothing")])
def test_a_bad_token_command_is_one_message(failure, arguments):
    failure("token", *arguments)
    assert not Account.objects.exists()


@pytest.mark.parametrize("page", ["/login", "/admin/login/"])
def test_guessing_a_password_is_cut_short(client, page):
    statuses = [client.post(page, {"username": "operator"}).status_code for _ in range(21)]
    assert statuses == [200] * 20 + [429]
    assert (
        client.post(page, {"username": "\N{FULLWIDTH LATIN SMALL LETTER O}perator"}).status_code
        == 429
    )


def test_an_inactive_account_is_promised_nothing(writer, command, failure):
    writer()
    Account.objects.update(is_active=False)
    assert "inactive" in failure("token", "create", "author-b")
    assert "inactive" in failure("account", "author-b")
    assert command("token", "list")["tokens"][0]["accountActive"] is False


def preview(operator, reference, **fields):
    return operator.post(TAKEDOWN_FORM, {"reference": reference, **REASON, **fields})


def confirm(operator, shown, reference, **fields):
    (fingerprint,) = re.findall(r'name="confirmed" value="([^"]+)"', shown.text)
    return preview(operator, reference, confirmed=fingerprint, **fields)


def test_a_takedown_is_previewed_and_only_what_was_shown_is_confirmed(operator, writer):
    shown = preview(operator, "add-2")
    assert "take down 1 file of 1 kernel<" in shown.text
    writer()("submissions", submission())
    again = confirm(operator, shown, "add-2")
    assert "take down 1 file of 2 kernels" in again.text
    assert "fused v1" in again.text
    assert not Takedown.objects.exists()
    assert confirm(operator, again, "add-2").status_code == 302
    for query, is_listed in (("fused", True), ("add-2", True), ("add-1", False)):
        listed = operator.get("/admin/catalog/takedown/", {"q": query}).text
        assert (">submission 2</a>, <a" in listed) == is_listed


def test_a_takedown_can_spare_shared_files_and_goes_by_a_tree_digest(operator, writer, command):
    body = submission()
    body["files"].append({"path": "own.py", "content": "# Mine"})
    slug = writer()("submissions", body).json()["implementation"]["slug"]
    tree = operator.get(f"/api/v1/implementations/{slug}").json()["sourceCode"]["treeDigest"]
    assert "2 files of 2 kernels" in preview(operator, tree).text
    assert "1 file of 1 kernel<" in preview(operator, tree, extent="own").text
    assert "1 file of 2 kernels" in preview(operator, tree, path="kernel.py").text
    assert "also belongs to another" in preview(operator, "add-2", extent="own").text
    assert "No kernel, skill or file" in preview(operator, f"sha256:{'0' * 64}").text
    reached = command("takedown", tree, "--reason", "Why", "--dry-run")["implementations"]
    asked = writer("keeper", "--scope=moderate")(
        f"implementations/{slug}/takedown", {**REASON, "dryRun": True}
    )
    assert reached == asked.json()["implementations"] == ["add-2", slug]
    assert not Takedown.objects.exists()


def test_the_last_operator_who_can_sign_in_cannot_step_down(operator):
    page = f"/admin/api/account/{Account.objects.get().pk}/change/"
    other = Account.objects.create_superuser("other")
    for kept in ({"is_active": "on"}, {"is_operator": "on"}):
        assert "the last operator" in operator.post(page, kept).text
    both = {"is_active": "on", "is_operator": "on"}
    operator.post(page, {**both, "new_password": "a long new phrase"})
    assert operator.get("/admin/").status_code == 200
    other.set_password("another long phrase")
    other.save()
    operator.post(page, {"is_active": "on"})
    assert Account.objects.get(is_operator=True) == other


def test_only_one_with_the_right_asks_for_a_measurement_from_a_kernels_page(client, writer):
    assert "/implementations/add-2/measure" in client.get("/implementations/add-2").text
    writer()
    client.force_login(Account.objects.get())
    assert client.post("/implementations/add-2/measure", {"device": "cpu"}).status_code == 403
    assert "is not an operator" in client.get("/admin/", follow=True).text
    Account.objects.update(scopes=["measure"])
    assert client.post("/implementations/add-3/measure", {"device": "cpu"}).status_code == 409
    asked = client.post("/implementations/add-2/measure", {"device": "cpu"})
    assert asked["Location"] == "/submissions/add-2"
    assert Job.objects.get(kind="measure").subject == "measure add-2"


def test_a_retraction_reaches_every_rank_record_and_cached_answer(operator):
    paths = [
        *("/api/v1/operations/gpumode-add", "/api/v1/records", "/api/v1/feed"),
        *("/api/v1/search?q=add", "/api/v1/runs", "/api/v1/projects/team", "/api/v1/feed.atom"),
        *("/operations/gpumode-add", "/records", "/api/v1/implementations/add-2"),
    ]
    badge = "/api/v1/implementations/add-3/badge.svg"
    before = {path: operator.get(path) for path in (*paths, badge)}
    assert all(id_of("second") in before[path].text for path in paths)
    form = "/admin/evidence/withdrawal/add/"
    assert "No run is known" in operator.post(form, {"reference": "x", **REASON}).text
    assert operator.post(form, {"reference": id_of("second"), **REASON}).status_code == 302
    after = {p: operator.get(p, headers={"If-None-Match": r["ETag"]}) for p, r in before.items()}
    assert {response.status_code for response in after.values()} == {200}
    assert [path for path in paths if id_of("second") in after[path].text] == []
    assert "#1 of 2" in after[badge].text
    assert REASON["reason"] in operator.get(f"/runs/{id_of('second')}").text
    runs = ",".join(map(id_of, ("first", "second", "broken")))
    compared = operator.get(f"/compare?runs={runs}").text
    assert (compared.count('class="level'), "<td>retracted</td>" in compared) == (1, True)


def test_an_operator_makes_and_revokes_a_token_in_the_admin(operator):
    operator.post("/admin/api/account/add/", {"name": "author-b", "is_active": "on"})
    fields = {"account": Account.objects.get(name="author-b").pk, "writes_per_hour": 5}
    made = operator.post("/admin/api/token/add/", fields | {"scopes": ["submit"]}, follow=True)
    (secret,) = re.findall(r"kp_[0-9a-f]{64}", made.text)
    assert secret not in operator.get("/admin/api/token/").text

    def send():
        headers = {"Authorization": f"Bearer {secret}"}
        return operator.post(
            "/api/v1/submissions", submission(), "application/json", headers=headers
        )

    assert send().status_code == 201
    act(operator, "api/token", "revoke", Token.objects.get())
    assert send().status_code == 401


def act(operator, table, action, row):
    operator.post(f"/admin/{table}/", {"action": action, "_selected_action": row.pk})


def test_an_operator_runs_takedowns_upstreams_and_jobs_in_the_admin(operator, command, tmp_path):
    source = "/api/v1/implementations/add-2/source"
    confirm(operator, preview(operator, "add-2"), "add-2")
    assert operator.get(source).status_code == 404
    act(operator, "catalog/takedown", "lift", Takedown.objects.get())
    assert operator.get(source).status_code == 200

    form = {"name": "board", "format": "kernelindex", "interval": "6:00:00"}
    refused = operator.post("/admin/mirror/subscription/add/", form | {"location": "/nowhere"})
    assert "neither a file" in refused.text
    operator.post("/admin/mirror/subscription/add/", form | {"location": tmp_path})
    assert Subscription.objects.get().interval == timedelta(hours=6)

    job = Job.objects.get(pk=command("measure", "add-2")["jobId"])
    act(operator, "jobs/job", "cancel", job)
    act(operator, "jobs/job", "repeat", job)
    states = (
        Job.objects.filter(kind="measure").order_by("created_at").values_list("state", flat=True)
    )
    assert list(states) == ["failed", "queued"]
    jobs = operator.get("/api/v1/submissions/add-2").json()["jobs"]
    assert [job["cancelled"] for job in jobs] == [True, False]
    assert "An operator cancelled it." in operator.get("/submissions/add-2").text
    operator.post("/admin/evidence/withdrawal/add/", {"reference": id_of("second"), **REASON})

    for listing in set(re.findall(r'href="(/admin/\w+/\w+/)"', operator.get("/admin/").text)):
        rows = re.findall(r'href="(/admin/[^"]+/change/)"', operator.get(listing).text)
        for address in ("/admin/", listing, *rows):
            page = operator.get(address)
            assert page.status_code == 200, address
            words = strip_tags(page.text)
            assert not re.search(r"(?i)withdrawal|subscription|object \(", words), address


def test_a_takedown_spares_the_stock_files_that_other_authors_have_too(operator, writer, command):
    stock = {
        "LICENSE": standard_text("Apache-2.0"),
        "__init__.py": "# SPDX-License-Identifier: MIT",
    }

    def send(author):
        body = submission(f"# By {author}\n".encode() + FAST_SOURCE, license="Apache-2.0")
        body["files"] += [{"path": path, "content": text} for path, text in stock.items()]
        return writer(author)("submissions", body).json()["implementation"]["slug"]

    first, second = send("first"), send("second")
    confirm(operator, preview(operator, first), first)
    assert command("takedown", first, "--reason", "Why")["implementations"] == [first]
    for slug, status in ((first, 404), (second, 200), (send("third"), 200)):
        assert operator.get(f"/api/v1/implementations/{slug}/source").status_code == status
    assert (
        len(command("takedown", first, "--file", "LICENSE", "--reason", "Why")["implementations"])
        == 3
    )
    assert len(command("takedown", first, "--lift", "--reason", "Why")["files"]) == 1


def test_the_preview_of_a_problems_file_names_it_and_its_operation(operator):
    page = preview(operator, Problem.objects.first().file_digests["reference.py"]).text
    assert "1 file of 1 problem" in page
    assert "<td>reference.py</td>" in page and 'href="/operations/gpumode-add"' in page


def test_a_failing_upstreams_own_page_shows_its_error(operator):
    failing = {"format": "kernelindex", "interval": timedelta(hours=1), "error": "It is gone."}
    upstream = Subscription.objects.create(name="board", **failing)
    assert "It is gone." in operator.get(f"/admin/mirror/subscription/{upstream.pk}/change/").text
