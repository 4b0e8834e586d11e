"""`libraries install` with the real uv, on tiny wheels that stand in for the pinned ones."""

import shutil
import sys
import sysconfig
import threading
import zipfile
from contextlib import closing

import pytest
from packaging.requirements import Requirement

from contests.environments import environments_in, libraries_of, requirements_of
from contests.folders import read_folder, shipped_libraries
from contests.saved import read_saved
from evidence.measuring import bench_jobs, measure_jobs
from jobs.leases import claim
from jobs.models import Job
from mirror.contracts import load_contracts
from runner.spec import package_key
from tests.contracts.test_outside_folders import ADAPTER, REFERENCE, SCALE, write

# Each stand-in's module says which release it is, and each adapter insists on one.
WANTED_RELEASES = {"pytorch": None, "flashinfer": "0.6.18", "vllm": "0.6.14", "quack": None}


def locked(environment):
    lines = environment.lock.read_text().splitlines()
    return dict(line.split("==") for line in lines if "==" in line)


def write_wheel(folder, name, version, files=(), requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    metadata += [f"Requires-Dist: {one}\n" for one in requires]
    wheel = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    described = {"METADATA": "".join(metadata), "WHEEL": wheel, "RECORD": ""}
    files = dict(files) | {f"{stem}.dist-info/{key}": text for key, text in described.items()}
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)


@pytest.fixture
def wheels(tmp_path, monkeypatch, settings):
    """The stand-in for PyTorch leads to the one that the tests have."""
    settings.HOME = tmp_path / "a home"
    (folder := tmp_path / "wheels").mkdir()
    for environment in environments_in(settings.HOME):
        for name, version in locked(environment).items():
            files = {
                "torch": {"torch.pth": sysconfig.get_path("purelib")},
                "flashinfer-python": {"flashinfer.py": f"RELEASE = {version!r}"},
            }
            requires = ["flashinfer-python==0.6.14"] * (name == "vllm")
            write_wheel(folder, name, version, files.get(name, {}), requires)
    variables = {"FIND_LINKS": folder, "OFFLINE": 1, "NO_CONFIG": 1, "CACHE_DIR": tmp_path / "uv"}
    for name, value in variables.items():
        monkeypatch.setenv(f"UV_{name}", str(value))
    return folder


@pytest.fixture
def contract(tmp_path):
    files = {"contract.yml": SCALE.partition("  acme:")[0], "reference.py": REFERENCE}
    for library, release in WANTED_RELEASES.items():
        files["contract.yml"] += (
            f"  {library}: {{library: {library}, title: Scale, calls: a.b, cpu: true}}\n"
        )
        insisting = f"import flashinfer\nassert flashinfer.RELEASE == {release!r}\n"
        files[f"adapters/{library}.py"] = f"# {library}\n{insisting * bool(release)}{ADAPTER}"
    write(tmp_path / "scale", files)
    return tmp_path / "scale"


def test_each_install_line_pins_what_its_environment_locks(tmp_path):
    for name, library in shipped_libraries().items():
        assert {library.package, "torch", *library.compilers} - {"nvcc"} <= library.pins.keys()
        assert len(library.pins) == len(library.requirements), name
    for environment in environments_in(tmp_path):
        versions = locked(environment)
        for wanted in map(Requirement, requirements_of(libraries_of(environment.name))):
            assert wanted.specifier.contains(versions[package_key(wanted.name)], True), wanted


@pytest.mark.slow
def test_a_bench_runs_each_library_in_its_environment_beside_a_control(wheels, contract, command):
    command("libraries", "install", "vllm")
    listed = {
        row["name"]: row for row in command("libraries", "install", "flashinfer")["libraries"]
    }
    assert {
        name: (one["installed"], one["environment"]) for name, one in listed.items()
    }.items() >= {
        "flashinfer": ("0.6.18", "main"),
        "vllm": ("0.26.0", "vllm"),
        "deep-gemm": ("0.26.0", "vllm"),
        "quack": (None, None),
    }.items()
    arguments = "bench", contract, "--device", "cpu", "--mode", "device", "--save", contract.parent
    report = command(*arguments)
    rows = {row["library"]: row for row in report["results"]}
    assert len(rows) == len(report["results"]) == len(WANTED_RELEASES)
    assert rows.pop("quack")["reason"].endswith("kernelproof libraries install quack")
    assert {row["status"] for row in rows.values()} == {"passed"}
    assert rows["flashinfer"]["versions"] == {"flashinfer-python": "0.6.18"}
    assert rows["flashinfer"]["compilers"]["nvidia-cutlass-dsl"] == "4.7.1"
    (control,) = report["controls"]
    assert (control["kernel"], control["environment"]) == ("scale-pytorch", "vllm")
    assert sum("protocol" in one for one in read_saved(contract)) == len(rows)


@pytest.mark.slow
def test_an_environment_serves_where_there_is_no_pytorch_and_the_doctor_checks_it(
    wheels, contract, command, failure, settings, monkeypatch
):
    def doctors_word():
        (check,) = (one for one in command("doctor")["checks"] if one["name"] == "library")
        return check["status"], check["detail"]

    settings.RUNNER_PYTHON = ""
    assert "No library is named 'acme'" in failure("libraries", "install", "acme")
    command("libraries", "install", "quack")
    main, *_ = environments_in(settings.HOME)
    assert measure_jobs.runner_python() == sys.executable
    with monkeypatch.context() as patch:
        patch.setattr("importlib.util.find_spec", lambda name: None)
        assert measure_jobs.runner_python() == str(main.python)
    with closing(measure_jobs.make_runner()) as runners:
        # A worker offers these.
        assert runners.package_versions()["quack-kernels"] == "0.6.5"
        (quack,) = (one for one in read_folder(contract).entrants if one.library == "quack")
        software = runners.for_library("quack").software(quack.rival.kernel)
    assert software["compilers"] == {"nvidia-cutlass-dsl": "4.7.1"}

    next(wheels.glob("liger*")).unlink()
    assert "uv could not make the environment main" in failure("libraries", "install", "liger")
    assert "liger" not in main.libraries()
    assert doctors_word()[0] == "ok"
    shutil.rmtree(next(main.folder.glob("lib/*/site-packages/quack*")))
    assert doctors_word() == ("failed", "The environment main lacks quack-kernels==0.6.5.")


@pytest.mark.slow
def test_a_workers_bench_stores_each_kernel_once(wheels, contract, command, writer, client):
    command("libraries", "install", "vllm", "flashinfer")
    load_contracts(contract)
    body = {"device": "cpu", "modes": ["device"]}
    url = writer("author-a", "--scope", "measure")("contracts/scale/benches", body).json()["url"]
    lease = claim(str(Job.objects.get().pk), "worker", "slot", threading.Event())
    with closing(measure_jobs.make_runner()) as runners:
        bench_jobs.run_job(lease, runners, runners.machine.first_device("cpu"))
    bench = client.get(url).json()
    assert sorted((run["library"], run["status"]) for run in bench["runs"]) == [
        (library, "passed") for library in ("flashinfer", "pytorch", "vllm")
    ]
    assert [one["environment"] for one in bench["controls"]] == ["vllm"]
