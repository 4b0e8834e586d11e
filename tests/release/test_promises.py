"""A program written against a release keeps working, and what a release stored still opens."""

import inspect
import json
import pkgutil
import shutil
from functools import cache

import pytest
import zstandard

from api.http.openapi import openapi_document
from authoring.submitting import request_body
from mirror.contracts import load_contracts
from mirror.readers.kernel_folder import read_folder
from tests.helpers.installation import ROOT, Installation
from tests.release import surface
from tests.release.record import CONTRACT, KERNEL_FOLDER, TAKEN_DOWN, VENDORED

# These keys name something or state a fact, so their values stay too.
FACTS = (".id", ".digest", ".slug", ".runId", ".comparisonKey", ".rank", ".primary.value")
# Only `kernelproof` is installed, and its client needs none of the service's code. The changelog
# has the upgrade steps.
WITHDRAWN_MODULES = (
    *("runner.client", "runner.result", "runner.spec"),
    *("kernelproof.client.mcp_tools", "kernelproof.client.submitting"),
)
RELEASES = sorted(ROOT.glob("tests/formats/release-*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def releases_that_wrote(name):
    found = [release for release in RELEASES if (release / name).exists()]
    assert found, f"No release wrote {name}."
    return pytest.mark.parametrize("release", found, ids=lambda path: path.name)


def read(path):
    return json.loads(zstandard.decompress(path.read_bytes()))


def lost(before, now):
    """The keys and facts of an earlier answer that today's lacks."""

    def pinned(document):
        pairs = surface.leaves(document)
        return {(path, value if path.endswith(FACTS) else None) for path, value in pairs}

    return pinned(before) - pinned(now)


def assert_answers_as_before(outputs, get, command):
    """These releases ranked a kernel that was taken down, so their ranks need it lifted."""
    answers = outputs["answers"]
    gone = {route: lost(answers[route], get(f"/api/v1/{route}").json()) for route in answers}
    command("takedown", TAKEN_DOWN, "--lift")
    for route, before in answers.items():
        assert gone[route] & lost(before, get(f"/api/v1/{route}").json()) == set(), route


def keys_of(document):
    return {path for path, _value in surface.leaves(document)}


def checked_rows(outputs):
    return outputs["reports"]["verify"]["checked"]


def test_every_route_parameter_and_key_is_still_there(release):
    promised = surface.api_facts(read(release / "openapi.json.zst"))
    assert "GET /api/v1/runs 200.runs" in promised
    assert sorted(promised - surface.api_facts(openapi_document())) == []


@pytest.mark.parametrize(
    ("part", "list_now"),
    [
        ("commands", cache(surface.command_flags)),
        ("environment", cache(surface.environment_variables)),
        ("models", cache(surface.model_fields)),
    ],
    ids=["commands", "environment", "models"],
)
def test_every_flag_setting_and_column_is_still_there(release, part, list_now):
    # The record of 0.2.0 took this Python constant for a variable of the environment.
    promised = {*read(release / "surface.json.zst")[part]} - {"DEFAULT_URL"}
    assert sorted(promised - {*list_now()}) == []


def test_every_public_python_name_still_takes_its_arguments(release):
    broken = []
    for name, parameters in read(release / "surface.json.zst")["python"].items():
        module, _, attribute = name.partition(":")
        if module in WITHDRAWN_MODULES:
            continue
        owner, _, member = attribute.partition(".")
        try:
            value = pkgutil.resolve_name(f"{module}:{owner}")
            if member and (parameters is not None or member not in surface.members(value)):
                value = getattr(value, member)
            if parameters is not None:
                call_as_before(inspect.signature(value), parameters)
        except (AttributeError, ImportError, TypeError) as error:
            broken.append(f"{name}: {error}")
    assert broken == []


def call_as_before(signature, parameters):
    """Raises TypeError unless the shortest and the longest calls of the release still fit."""
    named = [(name, kind, needed) for name, kind, needed in parameters if "VAR_" not in kind]
    signature.bind(**{name: None for name, _, needed in named if needed})
    positional = [name for name, kind, _ in named if kind != "KEYWORD_ONLY"]
    keywords = {name: name for name, kind, _ in named if kind == "KEYWORD_ONLY"}
    if signature.bind(*positional, **keywords).arguments != {name: name for name, *_ in named}:
        raise TypeError("its parameters changed their names or their order")
    kinds = {parameter.kind.name for parameter in signature.parameters.values()}
    if not kinds.issuperset(kind for _, kind, _ in parameters if "VAR_" in kind):
        raise TypeError("it takes no further arguments any more")


@pytest.mark.embedded
def test_its_home_opens_and_answers_as_it_did(release, tmp_path):
    outputs = read(release / "outputs.json.zst")
    with Installation(tmp_path, database_server=None) as site:
        site.home.mkdir()
        database = zstandard.decompress((release / "catalog.sqlite3.zst").read_bytes())
        (site.home / "catalog.sqlite3").write_bytes(database)
        site.serve("--no-starter", "--no-worker")
        assert site.report("verify")["checked"].items() >= checked_rows(outputs).items()
        assert_answers_as_before(outputs, site.get, site.report)


def test_its_whole_export_is_restored_and_answers_as_it_did(
    release, command, client, monkeypatch, tmp_path
):
    command("import", "kernelproof", release / "whole.jsonl.zst", "--restore")
    outputs = read(release / "outputs.json.zst")
    monkeypatch.chdir(tmp_path)
    for arguments, before in outputs["reports"].items():
        assert lost(before, command(*arguments.split())) == set(), arguments
    assert command("verify")["checked"].items() >= checked_rows(outputs).items()
    assert command("token", "list")["tokens"][0]["account"] == "author-a"
    assert_answers_as_before(outputs, client.get, command)


def test_its_public_export_imports_with_its_rows(release, command, client, tmp_path):
    command("import", "kernelproof", release / "public.jsonl.zst")
    rows = read(release / "outputs.json.zst")["reports"]["export again.jsonl"]["rows"]
    now = command("export", tmp_path / "again.jsonl")["rows"]
    assert rows.items() <= now.items()
    served = client.get(f"/api/v1/implementations/{VENDORED}/source/triton_v1.py")
    assert served.content == (release / "vendored/triton_v1.py").read_bytes()
    assert client.get(f"/api/v1/implementations/{TAKEN_DOWN}").json()["sourceCode"] is None
    assert command("verify")["faults"] == []


def test_its_result_file_is_accepted_for_its_kernel(release, writer):
    post, result = writer(), json.loads((release / "result.json").read_text())
    submitted = post("submissions", request_body(read_folder(KERNEL_FOLDER), "cpu")).json()
    upload = {"implementation": submitted["implementation"]["slug"], "result": result}
    run = post("results", upload).json()
    assert run["evidence"] == "reproducible"
    assert run["result"]["score"] == result["score"]


def assert_intact(command, folder):
    states = {one["path"]: one["state"] for one in command("vendor", "--verify", folder)["files"]}
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    assert states == dict.fromkeys(map(str, files), "unchanged")


def test_its_vendored_copy_is_intact(release, command):
    assert_intact(command, release / "vendored")


@releases_that_wrote("dispatch")
def test_its_dispatch_package_is_intact_and_can_be_replaced(
    release, command, live_server, tmp_path
):
    folder = shutil.copytree(release / "dispatch", tmp_path / "best")
    assert_intact(command, folder)
    command("import", "kernelproof", release / "whole.jsonl.zst", "--restore")
    options = ["--mode", "eager", "--api", f"{live_server.url}/api/v1"]
    assert command("vendor", "--best", CONTRACT, folder, *options)["functions"] == ["silu_and_mul"]
    assert_intact(command, folder)
    before, now = (
        json.loads((one / "dispatch.kernelproof.json").read_bytes())
        for one in (release / "dispatch", folder)
    )
    assert (before["mode"], now["mode"]) == ("device", "eager")
    assert keys_of(before) - keys_of(now) == set()


@releases_that_wrote("contracts")
def test_its_contract_folder_and_saved_results_load_as_they_did(release, db, client, tmp_path):
    for source in ("contracts", "saved"):
        shutil.copytree(release / source, tmp_path, dirs_exist_ok=True)
    assert load_contracts(tmp_path).skips == []
    answers = read(release / "outputs.json.zst")["answers"]
    for route in (route for route in answers if route.startswith("contracts")):
        assert lost(answers[route], client.get(f"/api/v1/{route}").json()) == set(), route
    lines = [line for path in tmp_path.rglob("*.jsonl") for line in path.read_text().splitlines()]
    assert len(client.get("/api/v1/runs", {"limit": 100}).json()["runs"]) == len(lines)


@pytest.mark.slow
@pytest.mark.embedded
@releases_that_wrote("trial.json")
def test_a_trial_and_its_profile_keep_their_keys(release, command, settings):
    settings.WARM_SECONDS = 0
    now = command("check", KERNEL_FOLDER, "--device", "cpu", "--quick", "--profile")
    before = json.loads((release / "trial.json").read_text())
    assert ".profile.launches.durationNs" in keys_of(before)
    assert keys_of(before) - keys_of(now) == set()
