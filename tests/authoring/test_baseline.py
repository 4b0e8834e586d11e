"""The baseline imports the repository's library as it was, however Python finds that today."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from authoring.baseline import read_baseline
from runner.job import RIVALS, JobKernel, RunnerJob
from runner.job_request import job_request
from runner.spec import Kernel, Problem, Rival
from tests.authoring.test_gate import gate
from tests.helpers.upstreams import commit, git, write_files

MANIFEST = """\
format: kernelproof-kernel
version: 1
name: mine
language: python
license: MIT
files: [kernel.py]
entry: {path: kernel.py, symbol: run}
problem: {operation: contract-rmsnorm}
"""
KERNEL = (
    "def run(x, weight, eps):\n    from acme.ops import norm\n    return norm(x, weight, eps)\n"
)
OPS = """\
import time, torch
def norm(x, weight, eps):
    time.sleep({})
    return torch.nn.functional.rms_norm(x, x.shape[-1:], weight, eps)
"""
FINDER = """\
import importlib.util, sys
class Finder:
    def find_spec(name, *rest):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "acme" else None
sys.meta_path.append(Finder)
"""
# What a candidate does, without PyTorch.
CANDIDATE = """\
import pathlib, sys
sys.path.append(sys.argv[1])
from runner.checkout import CheckoutFinder
finder = CheckoutFinder(pathlib.Path(sys.argv[2]))
finder.install()
from acme.age import AGE
finder.refuse_forbidden_code()
print(AGE)
"""


@pytest.fixture
def repository(tmp_path):
    root = tmp_path / "acme-repository"
    files = {
        ".gitignore": "*.so\n_version.py\n.venv\n",
        "pyproject.toml": '[project]\nname = "Acme_Kernels"\n',
        "kernels/norm/kernel.yml": MANIFEST,
        "kernels/norm/kernel.py": KERNEL,
        "src/acme/__init__.py": "from acme import _version\n",
        "src/acme/_version.py": "",
        "src/acme/age.py": "AGE = 'released'",
        "src/acme/ops.py": OPS.format(0),
    }
    commit(root, files)
    git(root, "tag", "v1.0")
    commit(root, {"src/acme/age.py": "AGE = 'today'", "src/acme/ops.py": OPS.format(0.02)})
    return root


@pytest.fixture
def site(repository, settings, monkeypatch):
    """The site-packages of the runner's Python, in an environment within the repository."""
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", repository / ".venv"], check=True
    )
    settings.RUNNER_PYTHON = str(repository / ".venv/bin/python")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return next(repository.glob(".venv/lib/*/site-packages"))


def install(way, package, site, monkeypatch):
    if way == "pythonpath":
        monkeypatch.setenv("PYTHONPATH", str(package.parent))
    elif way == "pth":
        write_files(site, {"acme.pth": str(package.parent)})
    elif way == "finder":
        finder = FINDER.format(str(package / "__init__.py"))
        write_files(site, {"hook.pth": "import hook", "hook.py": finder})
    elif way == "link":
        (site / "acme").symlink_to(package)
    elif way == "links":
        shutil.copytree(package, site / "acme", copy_function=os.symlink)
    else:
        shutil.copytree(package, site / "acme")
    if way == "wheel":
        record = "".join(f"acme/{file.name},,\n" for file in package.iterdir())
        files = {"METADATA": "Name: acme-kernels\nVersion: 2\n", "RECORD": record}
        write_files(site / "acme_kernels-2.dist-info", files)


def imported(repository, baseline="v1.0"):
    """Return the last line that a process prints when it imports as the baseline does."""
    problem = Problem("none", {}, [])
    with read_baseline(repository / "kernels/norm", str(baseline)) as kernel:
        job = RunnerJob(RIVALS, problem, [JobKernel.of(Rival("", kernel), problem, [])], [], {})
        with job_request(job, [kernel], []) as request:
            arguments = [Path(__file__).parents[2], f"{request['staging']}/kernel-0"]
            command = [repository / ".venv/bin/python", "-c", CANDIDATE, *arguments]
            done = subprocess.run(command, capture_output=True, text=True, cwd="/")
    return (done.stdout + done.stderr).splitlines()[-1]


@pytest.mark.parametrize("way", ["pythonpath", "pth", "finder", "link", "links", "wheel", "copy"])
def test_the_baseline_imports_the_library_of_its_revision(repository, site, monkeypatch, way):
    install(way, repository / "src/acme", site, monkeypatch)
    assert imported(repository) == "released"
    assert git(repository, "status", "--porcelain") == ""


def test_a_library_that_has_moved_since_is_found(repository, site, monkeypatch):
    git(repository, "mv", "src", "python")
    install("pth", repository / "python/acme", site, monkeypatch)
    assert imported(repository) == "released"


def test_a_folder_that_is_installed_under_another_name_is_found(repository, site, monkeypatch):
    git(repository, "mv", "src/acme", "lib")
    git(repository, "commit", "-m", "Rename the library's folder")
    commit(repository, {"lib/age.py": "AGE = 'tomorrow'"})
    install("wheel", repository / "lib", site, monkeypatch)
    assert imported(repository, "HEAD~") == "today"


def test_a_loose_copy_of_the_folder_shares_todays_library(repository, tmp_path):
    copy = shutil.copytree(repository / "kernels/norm", tmp_path / "kernels/norm")
    with read_baseline(repository / "kernels/norm", str(copy)) as kernel:
        assert type(kernel) is Kernel


def test_an_install_that_is_older_than_the_working_tree_is_refused(repository, site, monkeypatch):
    install("wheel", repository / "src/acme", site, monkeypatch)
    write_files(repository, {"src/acme/ops.py": OPS.format(1)})
    assert "The installed ops.py is not the repository's" in imported(repository)


@pytest.mark.parametrize("way", ["pth", "wheel"])
def test_a_built_extension_needs_a_second_checkout(repository, site, monkeypatch, tmp_path, way):
    write_files(repository, {"src/acme/_C.so": "new"})
    install(way, repository / "src/acme", site, monkeypatch)
    assert "Git does not hold _C.so" in imported(repository)
    git(repository, "worktree", "add", str(tmp_path / "release"), "v1.0")
    assert "Git does not hold _C.so" in imported(repository, tmp_path / "release/kernels/norm")
    write_files(tmp_path, {"release/src/acme/_C.so": "old"})
    assert imported(repository, tmp_path / "release/kernels/norm") == "released"


@pytest.mark.slow
def test_a_slower_library_fails_the_check_of_an_unchanged_kernel(repository, tmp_path, monkeypatch):
    (tmp_path / "path").mkdir()
    install("link", repository / "src/acme", tmp_path / "path", monkeypatch)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"), prepend=":")
    arguments = (repository / "kernels/norm", "v1.0", "--case", "tokens=2,hidden=8")
    code, case = gate(*arguments)
    assert (code, case["outcome"]) == (1, "regressed"), json.dumps(case)
    write_files(repository, {"src/acme/_C.so": ""})
    code, case = gate(*arguments)
    assert (code, case["outcome"], "_C.so" in case["reason"]) == (1, "no_baseline", True)
