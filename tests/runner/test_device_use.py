"""Untimed jobs share a GPU as far as its memory goes."""

import threading
from functools import partial

from contests.folders import shipped_folder
from runner.device_use import bytes_for_each_kernel, run_side_by_side

GIB = 1 << 30
GPU = {"kind": "cuda", "name": "Imaginary", "uuid": "imaginary", "memoryBytes": 10 * GIB}


def test_builds_run_together_only_if_they_fit(monkeypatch, tmp_path):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(4))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    sizes_gib, running, seen = [6, 7, 3, 20], set(), []
    small_ones_met = threading.Barrier(2, timeout=30)

    def build(size_gib, check):
        running.add(size_gib)
        if size_gib in (6, 3):
            small_ones_met.wait()
        seen.append((size_gib, sum([*running])))
        running.remove(size_gib)

    builds = [(size * GIB, partial(build, size)) for size in sizes_gib]
    run_side_by_side("Compiling", builds, GPU, lambda step: None, lambda: None)
    assert sorted(size for size, _ in seen) == sorted(sizes_gib)
    assert all(total <= max(10, size) for size, total in seen)


def test_a_large_case_asks_for_more_room():
    folder = shipped_folder("rmsnorm")
    small, large = (folder.problem_for([{"tokens": n, "hidden": 8192}]) for n in (1, 65536))
    assert bytes_for_each_kernel(small) < 3 * GIB < 8 * GIB < bytes_for_each_kernel(large)
