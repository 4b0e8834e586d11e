"""What a kernel compiled is kept for its next job, and nothing else that it left."""

import os
from dataclasses import replace

import pytest

from contests.folders import shipped_folder
from runner.sandbox import compile_cache
from runner.spec import Entry, Kernel, Rival
from tests.helpers.upstreams import write_files

CASE = {"tokens": 2, "hidden": 8, "dtype": "bf16"}


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_only_plain_files_come_back_with_their_times_and_no_special_permissions(tmp_path):
    names = ("home/a.so", "home/lock", "tmpdir/part", "home/sparse")
    scratch = write_files(tmp_path / "scratch", dict.fromkeys(names, "built"))
    outside = write_files(tmp_path / "outside", {"secret": "kept out"})
    (scratch / "home/a.so").chmod(0o4777)
    os.utime(scratch / "home/a.so", ns=(1, 1_000_000_000))
    os.truncate(scratch / "home/sparse", 1 << 30)
    os.mkfifo(scratch / "pipe")
    (scratch / "file-link").symlink_to(outside / "secret")
    (scratch / "folder-link").symlink_to(outside)
    (tmp_path / "scratch-link").symlink_to(outside)

    for source in (scratch, tmp_path / "scratch-link"):
        compile_cache.save(source, tmp_path / "kept")
    compile_cache.restore(tmp_path / "kept", tmp_path / "next")

    assert files_in(tmp_path / "next") == {"home/a.so"}
    found = (tmp_path / "next/home/a.so").stat()
    assert (found.st_mode & 0o7777, found.st_mtime, found.st_size) == (0o755, 1, len("built"))


def test_the_caches_that_were_used_longest_ago_go_first(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_cache, "MAX_TOTAL_BYTES", 25)
    root = tmp_path / "kernels"
    for age, name in enumerate("abc"):
        os.utime(write_files(root / name, {"built": "x" * 10}), (age, age))
    compile_cache.restore(root / "a", tmp_path / "scratch")
    compile_cache.trim(root)
    assert files_in(root) == {"a/built", "c/built"}


def test_only_a_bench_with_something_to_compile_trims_the_caches(runner, tmp_path, monkeypatch):
    folder = shipped_folder("rmsnorm")
    rivals = [one.rival for one in folder.entrants if one.name == "rmsnorm-pytorch"]
    monkeypatch.setattr(runner, "_cache_dir", tmp_path)
    monkeypatch.setattr(compile_cache, "MAX_TOTAL_BYTES", 5)

    def keeps_old_cache(case):
        old = write_files(tmp_path / "kernels/old", {"built": "x" * 10})
        os.utime(old, (0, 0))
        runner.compile_ahead([(rivals, folder.problem_for([case]))], runner.machine.devices[0])
        return old.exists()

    cases = [CASE, CASE, CASE | {"tokens": 99}]
    assert [keeps_old_cache(case) for case in cases] == [False, True, False]


def test_a_rival_finds_its_own_cache_again_and_no_other(runner, tmp_path, monkeypatch):
    source = """
import os, pathlib
home = pathlib.Path(os.environ["HOME"])
found = sorted(path.name for path in home.glob("saved-*"))
(home / ("saved-" + NAME)).touch()
raise ValueError(found)
"""
    rivals = [
        Rival(name, Kernel({"k.py": f"NAME = {name!r}{source}".encode()}, Entry("k.py", "run")))
        for name in "ab"
    ]
    problem = shipped_folder("rmsnorm").problem_for([CASE])
    monkeypatch.setattr(runner, "_cache_dir", tmp_path)
    runner.bench(rivals[:1], problem, runner.machine.devices[0], ["device"])
    (kept,) = (tmp_path / "kernels").iterdir()
    (kept / "home/saved-a").rename(kept / "home/saved-earlier")
    (a,), (b,) = runner.bench(rivals, problem, runner.machine.devices[0], ["device"])
    assert "saved-earlier" in a["reason"]
    assert b["reason"] in ("ValueError: []", "ValueError: ['saved-b']")


def test_nothing_is_kept_of_a_build_that_was_cut_off(runner, tmp_path, monkeypatch):
    source = b"import os, time\nopen(os.environ['HOME'] + '/half.so', 'w')\ntime.sleep(1000)"
    rival = Rival("slow", Kernel({"k.py": source}, Entry("k.py", "run")))
    problem = replace(shipped_folder("rmsnorm").problem_for([CASE]), timeout_s=2)
    monkeypatch.setattr(runner, "_cache_dir", tmp_path)
    ((result,),) = runner.bench([rival], problem, runner.machine.devices[0], ["device"])
    # The client's own mark is no part of the build.
    kept = {name for name in files_in(tmp_path / "kernels") if "/compiled-" not in name}
    assert (result["status"], kept) == ("timeout", set())


def test_a_folder_keeps_its_cache_over_a_wrong_answer_until_it_is_crowded(
    runner, tmp_path, monkeypatch
):
    source = b"""
import os, pathlib
home = pathlib.Path(os.environ["HOME"])
count = len(list(home.iterdir()))
(home / f"built-{count}").touch()
print(count)

def run(x, weight, eps):
    return x.clone()
"""
    kernel = Kernel({"k.py": source}, Entry("k.py", "run"))
    problem, device = shipped_folder("rmsnorm").problem_for([CASE]), runner.machine.devices[0]
    monkeypatch.setattr(runner, "_cache_dir", tmp_path)

    def files_found(folder):
        trial = runner.check_quickly(kernel, problem, device, cache_key=folder)
        assert trial["status"] == "incorrect_numerical"
        return int(trial["log"].split()[0])

    assert files_found("one") == files_found("other") == 0
    assert files_found("one") > 0
    monkeypatch.setattr(compile_cache, "MAX_TOTAL_BYTES", -1)
    assert files_found("third") == files_found("other") == 0
    monkeypatch.setattr(compile_cache, "MAX_EDITED_FILES", 0)
    assert files_found("other") == 0


@pytest.mark.parametrize("is_max_autotuned", [False, True])
def test_what_was_tuned_beside_others_is_dropped_and_what_was_compiled_stays(
    tmp_path, is_max_autotuned
):
    built = {"triton_cache_dir/A/add.cubin", "torchinductor_cache_dir/ab/c.py"}
    graphs = {"torchinductor_cache_dir/fxgraph/a/b", "torchinductor_cache_dir/aotautograd/a/b"}
    tuned = {
        "triton_cache_dir/B/add.autotune.json",
        "torchinductor_cache_dir/ab/c.best_config",
        "home/.flaggems/config_cache/TunedConfig_H100_triton_3_6.db",
        *["torchinductor_cache_dir/cache/timings"] * is_max_autotuned,
    }
    write_files(tmp_path, dict.fromkeys(built | graphs | tuned, "x"))
    compile_cache.forget_tuning(tmp_path)
    assert files_in(tmp_path) == (built if is_max_autotuned else built | graphs)


# It keeps one choice for each width, as FLA does, and notes the rows that it chose on.
TUNER = """
import os, pathlib, time, torch
tuned = set()
def run(x, weight):
    if (k := x.shape[1]) not in tuned:
        tuned.add(k)
        choice = pathlib.Path(os.environ["TRITON_CACHE_DIR"], f"{k}.autotune.json")
        if not choice.exists():
            choice.touch()
            with pathlib.Path(os.environ["HOME"], f"tuned-{k}").open("a") as notes:
                print(len(x), file=notes)
    if PAUSE_S:
        time.sleep(PAUSE_S)
    return torch.nn.functional.linear(x, weight)
"""


@pytest.mark.parametrize(("pause_s", "rows"), [(0, ["1", "3", "2"]), (0.0002, ["1"])])
def test_each_process_of_a_short_kernel_tunes_for_itself_and_starts_at_another_size(
    runner, tmp_path, monkeypatch, pause_s, rows
):
    kernel = Kernel({"k.py": f"PAUSE_S = {pause_s}{TUNER}".encode()}, Entry("k.py", "run"))
    cases = [{"m": m, "n": 8, "k": 8, "dtype": "bf16"} for m in (1, 2, 3)]
    problem = shipped_folder("gemm").problem_for(cases)
    monkeypatch.setattr(runner, "_cache_dir", tmp_path)
    (results,) = runner.bench([Rival("a", kernel)], problem, runner.machine.devices[0], ["eager"])
    assert [one["status"] for one in results] == ["passed"] * 3
    (notes,) = tmp_path.glob("kernels/*/home/tuned-8")
    assert notes.read_text().split()[:3] == rows
