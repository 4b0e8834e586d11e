"""A saved bench resumes, through the real command on the CPU."""

import json
import os
import pty
import sys

import pytest

from contests.folders import read_folder, shipped_folder
from contests.saved import read_saved, save_results, set_outdated_aside
from evidence.models import EdgeReportFile
from kernelproof.management.base import ProgressLine
from mirror.contracts import load_contracts
from runner.device_use import CountedStep
from tests.contracts.test_outside_folders import ADAPTER, LIBRARIES, scale, write  # noqa: F401
from tests.helpers.contracts import SMALL, copy_contract, made_up, made_up_edges


@pytest.mark.slow
def test_a_saved_bench_measures_only_what_is_missing_or_outdated(scale, command):  # noqa: F811
    def measured(*options):
        report = command("bench", scale, "--device", "cpu", "--save", scale.parent, *options)
        assert {row["status"] for row in report["results"]} == {"passed"}
        assert report["edgeCases"]
        # A crowded machine may flag a time, which would then be measured again.
        edit(lambda result: result.update(flags=[]))
        return [row["mode"] for row in report["results"] if not row["isFromSaved"]]

    def edit(change):
        (path,) = (scale / "results").glob("*.jsonl")
        results = [json.loads(line) for line in path.read_text().splitlines()]
        for result in results:
            change(result)
        path.write_text("".join(json.dumps(result) + "\n" for result in results))

    assert measured("--mode", "device") == ["device"]
    assert measured() == ["eager"]
    before = read_saved(scale)
    assert (measured(), read_saved(scale)) == ([], before)
    edit(lambda one: one["device"].update(uuid="another card"))
    assert measured() == ["eager"]
    noisy = [{"code": "noisy", "reason": "Made up."}]
    edit(lambda one: one.update(flags=noisy * (one["protocol"]["mode"] == "device")))
    assert measured() == ["device"]
    assert measured("--mode", "device", "--remeasure") == ["device"]
    edit(lambda one: one["software"].update(packages={"numpy": "0.1"}))
    assert measured("--mode", "device") == ["device"]
    write(scale, {"adapters/acme.py": ADAPTER + "# Edited.\n"})
    assert measured("--mode", "device") == ["device"]
    assert command("import", "contracts", scale)["skips"] == []


@pytest.mark.slow
def test_a_saved_bench_tries_only_the_edge_cases_that_are_new(scale, command):  # noqa: F811
    def outcomes():
        options = ("--device", "cpu", "--save", scale.parent, "--edge-cases-only")
        rows = command("bench", scale, *options)["edgeCases"]
        return [(row["name"], row["outcome"]) for row in rows]

    first, *others = outcomes()
    write(scale, {"edge_cases.py": 'def zeros(x):\n    """All zeros."""\n    x.zero_()\n'})
    for _ in range(2):
        assert outcomes() == [first, ("zeros", "right"), *others]
        _, added = read_saved(scale)
        assert [one["name"] for one in added["edgeCases"]] == ["zeros"]
    assert command("import", "contracts", scale)["skips"] == []
    assert EdgeReportFile.objects.count() == 2
    command("verify")


def test_an_edit_sets_aside_its_own_results_of_every_device_and_no_others(db, tmp_path):
    folder = copy_contract(tmp_path)
    current = made_up(folder, "fla", SMALL, 1)
    save_results(folder.path, [made_up(folder, "liger", SMALL, 2), current])
    save_results(folder.path, [made_up(folder, "liger", SMALL, 3, gpu="Imaginary G2")])
    save_results(folder.path, [made_up_edges(folder, "liger")])
    write(folder.path, {"adapters/liger.py": "# Edited.\n"})
    set_outdated_aside(folder.path, read_folder(folder.path))
    assert read_saved(folder.path) == [current]
    assert len((folder.path / "results/outdated.bak").read_text().splitlines()) == 3
    assert load_contracts(tmp_path).skips == []


def test_a_shared_folder_keeps_the_results_of_another_extension(tmp_path):
    theirs = made_up(shipped_folder("rmsnorm"), "liger", SMALL, 1)
    theirs["kernel"]["digest"] = "sha256:" + "0" * 64
    save_results(tmp_path, [theirs])
    set_outdated_aside(tmp_path, shipped_folder("rmsnorm"))
    assert read_saved(tmp_path) == [theirs]


def test_a_missing_library_is_named_by_its_package(scale, command):  # noqa: F811
    write(scale, {"libraries.yml": LIBRARIES.replace("package: numpy", "package: acme-ops")})
    (row,) = command("bench", scale, "--device", "cpu", "--mode", "device")["results"]
    assert row["reason"] == "The package acme-ops is not installed: pip install acme-ops"


def test_the_bar_is_drawn_on_a_terminal_and_not_in_a_log(monkeypatch, capsys):
    def advance():
        monkeypatch.setattr("time.monotonic", lambda: now)
        now = 0
        progress = ProgressLine(has_bar=True)
        for now in (0, 30):
            progress(CountedStep("Compiling", "Compiling", now / 120))

    advance()
    assert capsys.readouterr().err == "Compiling\n"
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        advance()
        assert b"[#####...............] 25%, 1:30 left  Compiling" in os.read(screen, 1000)
    os.close(screen)
