import copy
import json
import re
import shutil
from pathlib import Path

import pytest
import zstandard
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from authoring import starting
from authoring.submitting import request_body
from catalog.licenses import standard_text
from catalog.models import Hardware, Implementation, Operation
from catalog.source import Source
from evidence.measuring.recording import record_result
from evidence.models import CaseTime
from jobs.models import Job
from mirror.readers.kernel_folder import read_folder
from tests.helpers.exports import FAST_SOURCE, SLOW_SOURCE
from tests.helpers.problems import write_problem
from tests.helpers.schemas import assert_as_documented
from tests.helpers.writing import gpu, submission

pytestmark = pytest.mark.usefixtures("measurable")

FORM = {"operation": "gpumode-add", "name": "a", "language": "python", "binding": "python"}


def stored_rows():
    stored = (m for m in apps.get_models() if m._meta.app_label in ("catalog", "evidence", "jobs"))
    return {model.__name__: model.objects.count() for model in stored}


def files(*paths, content=""):
    return [{"path": path, "content": content} for path in paths]


def own_problem(case="{size: 1}", more_files="", more=""):
    listed = f"{{name: reference.py, source: reference.py}}, {more_files}"
    task = f"files: [{listed}]\nbenchmarks: [{case}]\n{more}"
    return {
        "operation": "",
        "problemFiles": files("reference.py", content="#") + files("task.yml", content=task),
    }


def test_a_submission_is_served_and_follows_its_authors_previous_one(writer, client):
    post = writer()
    first = post("submissions", submission(SLOW_SOURCE))
    assert (first.status_code, first["Location"]) == (201, "/api/v1/submissions/author-b-fused-v1")
    assert_as_documented("POST", "/api/v1/submissions", 201, first.json())
    assert writer("author-c")("submissions", submission()).json()["previous"] is None
    post("submissions", submission(name="other", dtypes=["bfloat16"], architectures=["sm_90"]))
    kernel = client.get("/api/v1/implementations/author-b-other-v2?include=source").json()
    assert kernel["sourceCode"]["content"] == FAST_SOURCE.decode()
    assert kernel["sourceCode"]["diff"]["previousSlug"] == "author-b-fused-v1"
    assert "Permission is hereby granted" in kernel["sourceCode"]["licenseText"]
    assert (kernel["support"]["dtypes"], kernel["support"]["architectures"]) == (
        ["bf16"],
        ["sm_90"],
    )


def test_the_same_bytes_again_store_nothing_and_buy_no_second_measurement(writer):
    post = writer()
    first = post("submissions", submission()).json()
    Job.objects.update(state="done")
    before = stored_rows()
    again = post("submissions", submission(name="renamed"))
    assert (again.status_code, again.json()["id"]) == (200, first["id"])
    assert stored_rows() == before


def test_it_is_queued_once_for_each_live_model_that_can_run_it(writer, announce):
    announce(gpu("H100", "sm_90", "a"), gpu("H100", "sm_90", "b"), toolchains=["triton"])
    announce(gpu("H200", "sm_90", "c"), gpu("L4", "sm_89", "d"), toolchains=["triton"])
    announce(gpu("H20", "sm_90", "e"))
    announce(gpu("GH200", "sm_90", "f"), toolchains=["triton"], silent_for_s=3600)
    body = submission(b"import triton\n", architectures=["sm_90"])
    writer("author-c")("submissions", body)
    answer = writer()("submissions", body).json()
    assert [(job["model"], job["jobsAhead"]) for job in answer["jobs"]] == [
        ("H100", 1),
        ("H200", 1),
    ]
    assert answer["state"] == "queued"
    alone = writer()("submissions", submission(b"#", architectures=["sm_100"])).json()
    assert alone["state"] == "waiting"
    assert "it needs sm_100" in alone["jobs"][0]["detail"]


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        *(
            ({"files": files(path)}, 400, "inside the folder")
            for path in ("../a.py", "/a.py", "a\\b.py", "C:a.py", ".GIT/config", "a\rb", "a" * 201)
        ),
        ({"files": files("a.py", "A.py")}, 400, "Two files"),
        ({"files": files("a", "a/b.py")}, 400, "another file"),
        ({"files": files(*map(str, range(101)))}, 413, "100 files"),
        ({"files": files("a", "b", content="x" * (2**21 + 1))}, 413, "4 MiB"),
        ({"files": files("a", content="x" * 2**23)}, 413, "8,388,608 bytes"),
        ({"files": [{"path": "a", "content": "é", "encoding": "base64"}]}, 400, "files[0].content"),
        ({"files": []}, 400, "files"),
        ({"license": "mine"}, 400, "SPDX"),
        ({"license": "LicenseRef-My Own"}, 400, "SPDX"),
        ({"name": "a b"}, 400, "like my-kernel"),
        ({"operation": "nothing"}, 400, "nothing"),
        ({"operation": ""}, 400, "problemFiles"),
        ({"operation": "", "problemFiles": files("task.yml")}, 400, "problem/task.yml"),
        ({"operation": "", "problemFiles": files("../task.yml")}, 400, "inside the folder"),
        (own_problem("{size: .nan}"), 400, "cannot be kept"),
        (own_problem('{size: "\\0"}'), 400, "cannot be kept"),
        (own_problem('{size: "\\ud800"}'), 400, "problem"),
        (own_problem('{"\\ud800": 1}'), 400, "problem"),
        (own_problem(more_files='{name: a, source: "\\udc80"}'), 400, "half a character"),
        (own_problem(more="ranked_timeout: .inf"), 400, "cannot be kept"),
        (own_problem(more_files="{name: reference.py/a, source: task.yml}"), 400, "another file"),
        (own_problem(more_files='{name: "\\ud800", source: task.yml}'), 400, "half a character"),
        (own_problem(more_files="&a {name: a, source: task.yml}" + ", *a" * 100), 400, "100"),
        ({"entry": {"path": "other.py"}}, 400, "other.py"),
        ({"architectures": ["hopper"]}, 400, "hopper"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_upload_is_refused_before_anything_is_stored(writer, fields, status, named):
    before = stored_rows()
    response = writer()("submissions", submission(**fields))
    assert response.status_code == status
    assert named in response.json()["detail"]
    assert stored_rows() == before


@pytest.mark.parametrize(
    ("head", "is_derived", "concluded"),
    [
        (b"# SPDX-License-Identifier: GPL-3.0-only\n", False, "GPL-3.0-only AND MIT"),
        (b"# SPDX-License-Identifier: LicenseRef-Proprietary\n", False, None),
        (b"# Faster\n", True, None),
    ],
)
def test_an_author_cannot_relicense_what_is_not_theirs(writer, head, is_derived, concluded):
    unlicensed = Implementation.objects.get(slug="add-2")
    origin = {"derivedFrom": {"slug": "add-2", "digest": unlicensed.digest}} if is_derived else {}
    answer = writer()("submissions", submission(head + FAST_SOURCE, **origin)).json()
    assert answer["license"] == {"declared": "MIT", "concluded": concluded}
    assert answer["sourceAvailable"] == bool(concluded)


@pytest.mark.parametrize("language", ["torch", "cuda"])
def test_a_scaffolds_files_in_a_browsers_order_have_its_entry_and_licence(
    writer, command, client, tmp_path, language
):
    command("new", tmp_path / "mine", "--language", language)
    (tmp_path / "mine/__init__.py").touch()
    (tmp_path / "mine/bench.py").write_text("from kernel import custom_kernel\n")
    shutil.copy(tmp_path / "mine/LICENSE", tmp_path / "mine/NOTICE")
    paths = sorted(path for path in (tmp_path / "mine").iterdir() if path.is_file())
    upload = [SimpleUploadedFile(path.name, path.read_bytes()) for path in paths]
    client.post(
        "/submit", FORM | {"files": upload, "license": "Apache-2.0", "token": writer().token}
    )
    kernel = Implementation.objects.get(slug="author-b-a-v1")
    assert (kernel.entry_path, kernel.license_concluded) == ("kernel.py", "Apache-2.0")
    assert kernel.terms.text.count("END OF TERMS AND CONDITIONS") == 1


@pytest.mark.parametrize(
    ("text", "concluded"), [(standard_text("ISC"), "ISC AND MIT"), ("Not for resale.", None)]
)
def test_an_uploaded_licence_file_counts(writer, text, concluded):
    body = submission()
    body["files"] += files("LICENSE", content=text)
    assert writer()("submissions", body).json()["license"]["concluded"] == concluded


def test_only_pytorch_is_spared_the_wait_where_no_worker_has_a_gpu(writer, announce):
    def devices(number, **fields):
        answer = post("submissions", submission(f"# {number}".encode(), **fields))
        return sorted(job["device"] for job in answer.json()["jobs"])

    post = writer()
    announce({"kind": "cpu", "name": "CPU", "architecture": "x86_64", "uuid": "c"})
    assert devices(1) == ["cpu"]
    assert devices(2, device="cuda") == devices(3, language="triton") == ["cuda"]
    announce(gpu("H100", "sm_90", "a"), silent_for_s=120)
    assert devices(4) == ["cpu", "cuda"]


@pytest.mark.parametrize("scaffold", starting.LANGUAGES)
def test_an_author_hears_why_a_kernel_waits_for_a_gpu(writer, announce, scaffold):
    announce({"kind": "cpu", "name": "CPU", "architecture": "x86_64", "uuid": "c"})
    source = starting.from_scaffold(Path("mine"), scaffold).files["kernel.py"]
    language = starting.LANGUAGES[scaffold]
    answer = writer()("submissions", submission(source, language=language, device="cuda")).json()
    (job,) = answer["jobs"]
    assert answer["state"] == "waiting"
    assert "no running worker has a GPU" in job["detail"]
    assert "It stays queued until" in job["detail"]
    assert ("cannot run on a CPU" in job["detail"]) is (language != "python")
    assert ("--device cpu" in job["detail"]) is (language == "python")


def test_taken_down_bytes_cannot_come_back(writer, command):
    command("takedown", "add-2", "--reason", "Asked for")
    assert "taken down" in writer()("submissions", submission()).json()["detail"]
    body = submission(b"# New", **own_problem())
    body["problemFiles"][0]["content"] = FAST_SOURCE.decode()
    assert "taken down" in writer()("submissions", body).json()["detail"]


def test_an_operation_is_named_by_its_slug_id_or_digest(writer):
    post, operation = writer(), Operation.objects.get(slug="gpumode-add")
    names = (operation.digest, str(operation.public_id), operation.slug)
    assert [post("submissions", submission(operation=n)).status_code for n in names] == [
        201,
        200,
        200,
    ]


def test_a_slug_that_is_taken_leaves_no_notice_on_its_holders_page(writer, client):
    writer("author-b")("submissions", submission())
    second = writer("author")("submissions", submission(name="b-fused")).json()
    assert second["implementation"]["slug"].startswith("author-b-fused-v1-")
    holder = client.get("/api/v1/implementations/author-b-fused-v1").json()
    assert holder["implementation"]["namesakes"] == []


def test_a_problem_of_ones_own_is_an_operation_that_others_can_join(writer, tmp_path):
    def send(author, name, **task):
        folder = write_problem(tmp_path / f"{author}-{len(list(tmp_path.iterdir()))}", **task)
        problem = [{"path": path.name, "content": path.read_text()} for path in folder.iterdir()]
        body = submission(name=name, operation="", problemFiles=problem)
        return writer(author)("submissions", body).json()

    assert send("author-b", "same")["operation"]["slug"] == "gpumode-add"
    own = send("author-c", "mine", tests=[])
    assert own["operation"]["slug"] == "submitted-author-c-mine"
    assert send("author-d", "joined", tests=[])["operation"] == own["operation"]
    more = [{"size": 3, "seed": 1}]
    assert send("author-d", "joined", tests=more * 2)["operation"] != own["operation"]
    Job.objects.update(state=Job.State.DONE)
    extended = send("author-c", "mine", tests=more)
    assert (extended["operation"], extended["created"]) == (own["operation"], False)
    assert len(extended["jobs"]) == 2 * len(own["jobs"])
    assert send("author-e", "late", tests=[])["operation"] == own["operation"]
    operation = Operation.objects.get(slug=own["operation"]["slug"])
    assert [case.args for case in operation.current_problem().for_runner().tests] == more
    edited = send("author-c", "mine", tests=[{"size": 4, "seed": 1}])
    assert edited["operation"]["slug"] != own["operation"]["slug"]
    assert edited["previous"] == own["implementation"]


def test_an_uploaded_result_is_reproducible_at_most_and_must_agree_with_itself(
    writer, runner, command, tmp_path
):
    post = writer()
    slug = post("submissions", submission()).json()["implementation"]["slug"]
    kernel = Implementation.objects.get(slug=slug)
    problem = kernel.operation.current_problem().for_runner()
    result = runner.measure(Source.of(kernel).for_runner(), problem, runner.machine.devices[0])

    def upload(change=lambda result: None, post=post):
        changed = copy.deepcopy(result)
        change(changed)
        return post("results", {"implementation": slug, "result": changed})

    for change, named in (
        (lambda r: r["score"].update(valueNs=1), "score does not follow"),
        (lambda r: r["cases"][0].update(medianNs=101), "does not follow from its samples"),
        (lambda r: r["cases"][0].update(samplesNs=[[1], [1]]), "under 100 ns"),
        (lambda r: r["cases"].pop(0), "not the problem's"),
        (lambda r: r["kernel"].update(digest="sha256:0"), "other source"),
        (lambda r: r["problem"].update(digest="sha256:0"), "another revision"),
        (lambda r: r.update(startedAt="2999-01-01T00:00:00+00:00"), "startedAt"),
        (lambda r: r.update(status="crashed"), "no score"),
        (lambda r: r.pop("device"), "device"),
        (lambda r: r["device"].update(memoryBytes=2**62), "cannot keep"),
        (lambda r: r["cases"][0].update(shareOfLimit=-1), "shareOfLimit"),
        (lambda r: r["cases"][0].update(waitMedianNs=1e308), "waitMedianNs"),
        (lambda r: r["device"].update(name=Hardware.objects.first().model), "not a cpu"),
        (lambda r: r["kernel"].update(entry="kernel.py::other"), "another entry"),
        (lambda r: r.update(status="invalid_reference", score=None, cases=[]), "says nothing"),
    ):
        assert named in upload(change).json()["detail"]
    assert upload(post=writer("author-c")).status_code == 403
    stored = upload(lambda r: r.update(evidence="verified"))
    assert (stored.status_code, stored.json()["evidence"]) == (201, "reproducible")
    assert stored.json()["provenance"]["source"]["name"] == "Submitted here"
    assert_as_documented("POST", "/api/v1/results", 201, stored.json())
    assert upload().status_code == 200
    later = result | {"wallSeconds": result["wallSeconds"] + 1}
    ours, _ = record_result(later, kernel, problem, Job.objects.create(payload={}))
    assert ours.cohort.key != stored.json()["cohort"]["comparisonKey"]
    assert stored.json()["confirmations"] == []
    command("export", tmp_path / "public")
    assert command("import", "kernelproof", tmp_path / "public")["skips"] == []

    upload(lambda r: r["device"].update(name="New", kind="cuda", architecture="sm_10"))
    seen = {**result, "device": {**result["device"], "name": "New"}}
    record_result(seen, kernel, problem, Job.objects.filter(run=None).first())
    assert Hardware.objects.get(model="New").vendor == "cpu"


def test_the_form_keeps_what_was_typed_and_stores_the_exact_bytes(writer, client):
    source = b"\xef\xbb\xbf" + FAST_SOURCE.replace(b"\n", b"\r\n")

    def send(**fields):
        upload = {"files": [SimpleUploadedFile("kernel.py", source)], "license": "MIT"}
        return client.post("/submit", FORM | upload | fields)

    assert send().status_code == 403
    token = writer().token
    refused = send(token=token, license="<mine>", description="Kept")
    assert refused.status_code == 400
    assert 'value="Kept"' in refused.text
    assert "<mine>" not in refused.text
    assert token not in refused.text
    page = client.get(send(token=token, architectures="sm_80, sm_90")["Location"])
    assert "no worker is running" in page.text
    assert client.get("/api/v1/implementations/author-b-a-v1/source").content == source


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("operation", "nothing", "No operation is known"),
        ("files", [], "Choose the kernel"),
        ("files", ["LICENSE"], "needs a Python, C++ or CUDA file"),
        ("files", ["a.py", "A.py"], "Two files"),
        ("name", "My Kernel", "like my-kernel"),
        ("license", "mine", "not an SPDX expression"),
        ("architectures", "sm_90 hopper", "not an architecture"),
        ("dtypes", "wide", "not a dtype"),
        ("path", "other.py", "None of the chosen files"),
        ("symbol", "run()", "such as custom_kernel"),
        ("token", "kp_0", "unknown here"),
    ],
)
def test_the_form_puts_each_fault_beside_its_field(writer, client, field, value, said):
    fields = FORM | {"files": ["a.py"], "license": "MIT", "token": writer().token, field: value}
    fields["files"] = [SimpleUploadedFile(name, b"#") for name in fields["files"]]
    faults = re.findall(
        r'id="(?:id_)?(\w+)_error"[^>]*>([^<]+)', client.post("/submit", fields).text
    )
    assert [(name, said in text) for name, text in faults] == [(field, True)]


def test_another_sites_form_is_refused_and_a_session_never_opens_the_api(writer):
    writer()
    browser = Client(enforce_csrf_checks=True)
    account = apps.get_model("api.Account").objects.get()
    account.is_operator = True
    account.save()
    browser.force_login(account)
    assert browser.post("/implementations/add-2/measure", {"device": "cpu"}).status_code == 403
    posted = browser.post("/api/v1/submissions", json.dumps(submission()), "application/json")
    assert posted.status_code == 401
    assert not Job.objects.filter(kind="measure").exists()


def test_a_diagnosis_quotes_taken_down_source_nowhere(writer, runner, command, client, tmp_path):
    source = b"def custom_kernel(data):\n    raise ValueError('a secret trick')\n"
    post = writer()
    slug = post("submissions", submission(source)).json()["implementation"]["slug"]
    kernel = Implementation.objects.get(slug=slug)
    problem = kernel.operation.current_problem().for_runner()
    result = runner.measure(Source.of(kernel).for_runner(), problem, runner.machine.devices[0])
    run_id = post("results", {"implementation": slug, "result": result}).json()["run"]["id"]

    def quotes():
        command("export", tmp_path / "public.jsonl.zst")
        exported = zstandard.open(tmp_path / "public.jsonl.zst", "rt").read()
        pages = [client.get(f"{root}/runs/{run_id}").text for root in ("", "/api/v1")]
        return ["secret trick" in text for text in (exported, *pages)]

    assert quotes() == [True] * 3
    command("takedown", slug, "--reason", "Asked for")
    assert quotes() == [False] * 3
    for token, is_shown in ((post.token, True), (writer("author-c").token, False)):
        for path in (f"runs/{run_id}", f"implementations/{slug}"):
            answer = client.get(f"/api/v1/{path}", headers={"Authorization": f"Bearer {token}"})
            assert ("secret trick" in answer.text) == is_shown
            assert "private" in answer["Cache-Control"]
    other = {"files": [SimpleUploadedFile("a.py", b"#")], "license": "MIT", "token": post.token}
    client.post("/submit", FORM | other)
    assert quotes() == [False, True, True]
    command("token", "revoke", post.token)
    assert quotes() == [False] * 3


def test_a_task_that_shares_a_file_outside_its_folder_arrives_whole(writer, command, tmp_path):
    folder = tmp_path / "scale"
    command("new", folder, "--language", "torch")
    task = folder / "problem/task.yml"
    shared = "files:\n  - {name: utils.py, source: ../utils.py}\n"
    task.write_text(task.read_text().replace("files:\n", shared))
    (folder / "utils.py").write_text("# Shared\n")
    (tmp_path / "outside").write_text("Not a part of the problem.\n")
    (folder / "problem/notes").symlink_to(tmp_path / "outside")
    local = read_folder(folder)
    slug = writer()("submissions", request_body(local, None)).json()["operation"]["slug"]
    assert Operation.objects.get(slug=slug).current_problem().digest == local.problem.digest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_result_file_is_read_in_any_shells_encoding_before_anything_is_sent(
    command, failure, tmp_path, encoding
):
    command("new", tmp_path / "scale", "--language", "torch")
    (tmp_path / "result.json").write_text("{}", encoding)
    message = failure("submit", tmp_path / "scale", "--result", tmp_path / "result.json")
    assert "missing required field" in message


def test_a_result_with_an_empty_case_uploads_and_keeps_each_time_with_its_case(
    writer, runner, tmp_path
):
    post, cases = writer(), [{"size": size, "seed": n} for n, size in enumerate((0, 16, 0, 32))]
    folder = write_problem(tmp_path / "problem", benchmarks=cases)
    files = [{"path": path.name, "content": path.read_text()} for path in folder.iterdir()]
    sent = post("submissions", submission(operation="", problemFiles=files)).json()
    kernel = Implementation.objects.get(slug=sent["implementation"]["slug"])
    problem = kernel.operation.current_problem().for_runner()
    result = runner.measure(Source.of(kernel).for_runner(), problem, runner.machine.devices[0])
    assert result["emptyCases"] == [0, 2]

    def upload(**changes):
        return post("results", {"implementation": kernel.slug, "result": result | changes})

    assert "not the problem's" in upload(emptyCases=[0, 1]).json()["detail"]
    assert "not the problem's" in upload(emptyCases=[0, 1, 2, 3], cases=[]).json()["detail"]
    assert upload().status_code == 201
    times = CaseTime.objects.filter(run__implementation=kernel).values_list("position", "median_ns")
    assert dict(times) == {1: result["cases"][0]["medianNs"], 3: result["cases"][1]["medianNs"]}
