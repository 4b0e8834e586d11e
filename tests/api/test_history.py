"""Revisions from commits, diffs between them, and takedowns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from api.diffs import dossier, lines
from catalog.diffs import Comparer
from catalog.models import Implementation, Takedown
from catalog.patches import changed_files, file_patch
from runner.spec import content_digest
from tests.helpers import trace_sets as sets
from tests.helpers.upstreams import commit, git, write_files

SOLUTION = "solutions/team-a/scale/double_h8/twice.json"
OLD = {"main.py": sets.KERNEL, "helper.py": sets.HELPER, "gone.py": "SECRET = 1\n"}
NEW = {"main.py": sets.KERNEL, "helper.py": "FACTOR = 3", "lib/new.py": ""}


def tree(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def applied(folder, files, patch):
    (folder / "change.patch").write_bytes(patch)
    work = folder / "work"
    work.mkdir()
    git(write_files(work, files), "apply", "../change.patch")
    return tree(work)


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "set"


@pytest.fixture
def slugs(command, repository):
    failed = sets.trace(status="RUNTIME_ERROR", log="line 1: SECRET = 1", size=8)
    files = sets.small_set() | {SOLUTION: sets.solution(files=OLD), "traces/bad.jsonl": [failed]}
    commit(repository, files)
    command("import", "flashinfer-trace", repository)
    second = commit(repository, {SOLUTION: sets.solution(files=NEW)}, day=2)
    command("import", "flashinfer-trace", repository)
    return "double-h8-twice", f"double-h8-twice-{second[:7]}"


def test_a_commit_that_changes_a_kernel_makes_a_linked_revision(slugs, client):
    old, new = (client.get(f"/api/v1/implementations/{s}?include=source").json() for s in slugs)
    assert old["implementation"]["supersededById"] == new["implementation"]["id"]
    assert (old["history"]["latest"]["slug"], new["previous"]["slug"]) == slugs[::-1]
    assert [file["path"] for file in new["sourceCode"]["diff"]["otherFiles"]] == [
        *("gone.py", "helper.py", "lib/new.py")
    ]
    assert (len(old["bestResults"]), new["bestResults"]) == (1, [])


def test_other_commits_make_none_and_a_revert_makes_one(slugs, command, repository):
    commit(repository, {"README.md": "Words."}, day=3)
    assert command("import", "flashinfer-trace", repository)["added"]["implementations"] == 0
    older = command("import", "flashinfer-trace", repository, "--revision", "HEAD~2")
    assert older["added"]["implementations"] == 0
    commit(repository, {SOLUTION: sets.solution(files=OLD)}, day=4)
    command("import", "flashinfer-trace", repository)
    assert Implementation.objects.latest("sequence").previous().slug == slugs[1]


def test_uncommitted_changes_name_no_commit(slugs, command, repository):
    write_files(repository, {SOLUTION: sets.solution()})
    assert "name no commit" in command("import", "flashinfer-trace", repository)["warnings"][0]
    assert Implementation.objects.latest("sequence").revision == ""


def test_two_revisions_diff_as_json_and_as_a_patch(slugs, client, tmp_path):
    diff = client.get("/api/v1/diffs/{}/{}".format(*slugs)).json()
    assert {file["path"]: file["status"] for file in diff["files"]} == {
        "gone.py": "removed",
        "helper.py": "modified",
        "lib/new.py": "added",
    }
    assert (diff["added"], diff["removed"], diff["sameBytes"]) == (1, 2, False)
    patch = client.get(diff["patchUrl"])
    assert "The Test Project" in patch["Kernelproof-Attribution"]
    assert b"The Test Project" in patch.content
    assert applied(tmp_path, OLD, patch.content) == {p: text.encode() for p, text in NEW.items()}
    assert client.get(f"/api/v1/diffs/{slugs[0]}/{slugs[0]}").json()["sameBytes"]


LINES = st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n", b"\xff\0\n", b"--- a\n", b"\r", b"z"])
TREES = st.dictionaries(
    st.sampled_from(["k.py", "dir/k.cu", "a b.py", 'é"\t.h']),
    st.lists(LINES, max_size=25).map(b"".join),
    min_size=1,
)


@given(old=TREES, new=TREES)
def test_git_applies_any_patch_to_the_exact_bytes(tmp_path_factory, old, new):
    digests = [{path: content_digest(body) for path, body in side.items()} for side in (old, new)]
    changes = changed_files(*digests, (next(iter(old)), next(iter(new))))
    patch = b"".join(
        piece
        for change in changes
        for piece in file_patch(
            change, Comparer().compare(old.get(change.old_path, b""), new.get(change.new_path, b""))
        )
    )
    assert (applied(tmp_path_factory.mktemp("patch"), old, patch) if patch else old) == new


def test_an_answer_stops_at_its_limit_and_a_streamed_patch_has_the_rest(
    slugs, client, monkeypatch, tmp_path
):
    url = "/api/v1/diffs/{}/{}".format(*slugs)
    whole = client.get(url).json()
    monkeypatch.setattr(lines, "MAX_CHARACTERS", len(whole["files"][0]["lines"][0]["text"]))
    monkeypatch.setattr(dossier, "BATCH_BYTES", 1)
    cut = client.get(url).json()
    assert (cut["added"], cut["removed"]) == (whole["added"], whole["removed"])
    assert sum(len(file["lines"]) for file in cut["files"]) == 1
    assert [len(file["lines"]) + file["omittedLines"] for file in cut["files"]] == [
        len(file["lines"]) for file in whole["files"]
    ]
    assert "The patch has" in client.get(url.removeprefix("/api/v1")).text
    patch = client.get(whole["patchUrl"])
    assert patch.streaming
    assert "The Test Project" in patch["Kernelproof-Attribution"]
    assert applied(tmp_path, OLD, patch.getvalue()) == {p: text.encode() for p, text in NEW.items()}


def test_only_a_few_large_diffs_are_sent_at_once(slugs, client, monkeypatch):
    url = "/api/v1/diffs/{}/{}".format(*slugs)
    monkeypatch.setattr(dossier, "BATCH_BYTES", 1)
    unread = [client.get(f"{url}/patch") for _ in range(dossier.MAX_LARGE_DIFFS)]
    refused = [client.get(path) for path in (url, f"{url}/patch", url.removeprefix("/api/v1"))]
    small = client.get(f"/api/v1/diffs/{slugs[0]}/{slugs[0]}")
    assert all(patch.getvalue() for patch in unread)
    assert {(answer.status_code, answer["Retry-After"]) for answer in refused} == {(429, "5")}
    assert (small.status_code, client.get(url).status_code) == (200, 200)


def everything_served(client, slugs):
    old, new = slugs
    runs = Implementation.objects.get(slug=old).runs.all()
    paths = [
        *(f"{root}/runs/{run.public_id}" for run in runs for root in ("", "/api/v1")),
        *(f"{root}/implementations/{s}?include=source" for s in slugs for root in ("", "/api/v1")),
        f"/api/v1/implementations/{old}/source/gone.py",
        *(
            f"/api/v1/diffs/{pair}{end}"
            for pair in (f"{old}/{new}", f"{new}/{old}")
            for end in ("", "/patch")
        ),
    ]
    return [path for path in paths if "SECRET" in client.get(path).text]


def test_a_takedown_stops_the_bytes_everywhere_and_survives_an_import(
    slugs, command, client, repository
):
    before = everything_served(client, slugs)
    assert len(before) == 9
    asked = ("takedown", slugs[0], "--file", "gone.py", "--reason", "Its owner asked.")
    assert command(*asked, "--dry-run")["implementations"] == [slugs[0]]
    assert everything_served(client, slugs) == before
    command(*asked)
    command("import", "flashinfer-trace", repository, "--revision", "HEAD~1")
    assert everything_served(client, slugs) == []
    dossier = client.get(f"/api/v1/implementations/{slugs[0]}").json()
    assert dossier["source"]["takenDown"]["reason"] == "Its owner asked."
    assert [row["sourceAvailable"] for row in dossier["bestResults"]] == [False]
    assert client.get(f"/api/v1/implementations/{slugs[1]}/source").status_code == 200
    command("takedown", slugs[0], "--lift")
    assert everything_served(client, slugs) == before
    assert command("takedown")["takedowns"][0]["liftedAt"]


def test_a_takedown_reaches_every_holder_of_the_bytes(slugs, command, failure):
    assert "needs a --reason" in failure("takedown", slugs[0])
    assert "has no file 'x'" in failure("takedown", slugs[0], "--file", "x", "--reason", "Why")
    assert "None of these" in failure("takedown", slugs[0], "--lift")
    report = command("takedown", slugs[1], "--all-revisions", "--reason", "Why")
    assert report["implementations"] == list(slugs)
    assert len(report["files"]) == 4


def test_lifting_one_takedown_leaves_another_of_the_same_file(slugs, command, failure):
    for slug, reason in zip(slugs, ("First owner", "Second owner"), strict=True):
        command("takedown", slug, "--reason", reason)
    assert "'First owner', 'Second owner'" in failure("takedown", slugs[0], "--lift")
    command("takedown", slugs[0], "--lift", "--reason", "First owner")
    in_force = {(row.digest, row.reason) for row in Takedown.in_force()}
    assert in_force == {
        (content_digest(NEW[path].encode()), "Second owner") for path in ("main.py", "helper.py")
    }


def test_a_takedown_says_only_what_it_did(slugs, command, failure):
    assert "Name the" in failure("takedown", "--reason", "Why")
    digest = content_digest(OLD["gone.py"].encode())
    assert "names one file" in failure("takedown", digest, "--all-revisions", "--reason", "Why")
    command("takedown", digest, "--reason", "Why")
    report = command("takedown", slugs[0], "--lift")
    assert report == {
        "files": [digest],
        "implementations": [slugs[0]],
        "skills": [],
        "problems": [],
    }
