import io
import subprocess
import sys
import zipfile

import pytest

from api.implementations.example import example_script
from catalog.contracts import stored_contract
from catalog.models import Implementation, Problem
from mirror.contracts import load_contracts
from runner import spec
from tests.helpers.contracts import SMALL, copy_contract, made_up, write_results
from tests.helpers.problems import write_problem
from tests.helpers.upstreams import write_files

pytestmark = pytest.mark.django_db(transaction=True)

KERNEL = """\
import os, torch
from task import input_t

def custom_kernel(data: input_t):
    print("called with", list(data[0].shape))
    return data[0] + data[1]
"""


@pytest.fixture
def api(live_server):
    return ("--api", f"{live_server.url}/api/v1")


@pytest.fixture
def submit(writer, tmp_path):
    post, problem = writer(), write_problem(tmp_path / "problem")
    problem_files = [{"path": p.name, "content": p.read_text()} for p in problem.iterdir()]

    def send(name, source=KERNEL):
        files = [{"path": f"{name}.py", "content": source}]
        body = {"name": name, "language": "python", "license": "MIT", "files": files}
        answer = post("submissions", body | {"problemFiles": problem_files})
        assert answer.status_code in (201, 202), answer.content
        return answer.json()["implementation"]["slug"]

    return send


def output_of(folder, outcome):
    example = [sys.executable, "-B", folder / outcome["example"]]
    return subprocess.run(example, check=True, capture_output=True, text=True, cwd="/").stdout


@pytest.mark.slow
def test_a_copy_brings_its_task_and_its_example_runs(command, client, api, submit, tmp_path):
    slug, folder = submit("fast"), tmp_path / "copy"
    outcome = command("vendor", slug, folder, *api)
    assert (outcome["requirements"], outcome["warnings"]) == (["torch"], [])
    assert (folder / "task.py").read_text() == "input_t = output_t = object\n"
    assert "Files of its problem: " in (folder / f"{slug}.NOTICE.txt").read_text()
    assert "called with [" in output_of(folder, outcome)
    assert command("vendor", "--verify", folder)["intact"]
    archive = client.get(f"/api/v1/implementations/{slug}/archive.zip").content
    written = {f"{slug}/{file['path']}" for file in outcome["files"]}
    assert set(zipfile.ZipFile(io.BytesIO(archive)).namelist()) == written


def test_a_task_of_the_users_own_stays(command, api, submit, tmp_path):
    (tmp_path / "task.py").write_text("mine = 1\n")
    (warning,) = command("vendor", submit("fast"), tmp_path, *api)["warnings"]
    assert "differs, and stays" in warning
    assert (tmp_path / "task.py").read_text() == "mine = 1\n"


def test_kernels_that_share_a_task_can_each_be_upgraded(command, api, submit, tmp_path):
    folder, first = tmp_path / "copy", submit("fast")
    for slug in (first, submit("other"), submit("fast", KERNEL.replace("from task", "#"))):
        command("vendor", slug, folder, *api)
    assert not list(folder.glob(f"{first}.*"))
    assert command("vendor", "--verify", folder)["intact"]


def test_what_a_copy_cannot_bring_is_named(command, api, submit, tmp_path):
    slug = submit("fast", "import triton.language as tl, acme\nfrom cuda import tile\n" + KERNEL)
    Problem.objects.update(terms=None)
    outcome = command("vendor", slug, tmp_path / "copy", *api)
    assert outcome["requirements"] == ["cuda-tile", "nvidia-cuda-tileiras", "torch", "triton"]
    assert outcome["example"] is None
    assert "It imports acme, task, which" in outcome["warnings"][0]


def test_requirements_have_the_versions_of_the_latest_run(command, client, api, tmp_path):
    contract = copy_contract(tmp_path / "contracts")
    runs = [("tilegym", "1.1", 2), ("tilegym", "1.0", 1), ("liger", "2.0+local", 1)]
    results = [made_up(contract, name, SMALL, 1000, version=v, day=day) for name, v, day in runs]
    for result in results:
        result["software"]["torch"] = "2.11.0+cu130"
    results[0]["software"]["compilers"] = {"cuda-tile": "1.8"}
    write_results(contract, results)
    load_contracts(tmp_path / "contracts")
    for slug, expected in {
        "rmsnorm-tilegym": [
            *("cuda-tile==1.8", "nvidia-cuda-nvcc", "nvidia-cuda-tileiras", "nvidia-nvvm"),
            *("tilegym==1.1", "torch==2.11.0"),
        ],
        "rmsnorm-liger": [
            *("apache-tvm-ffi", "liger-kernel==2.0", "nvidia-cutlass-dsl"),
            *("nvidia-cutlass-dsl-libs-cu13", "torch==2.11.0"),
        ],
        # It has no run, so its install line decides.
        "rmsnorm-fla": [
            *("apache-tvm-ffi==0.1.12", "fla-core==0.6.2", "tilelang==0.1.16", "torch==2.11.0")
        ],
    }.items():
        assert command("vendor", slug, tmp_path / slug, *api)["requirements"] == expected
        written = (tmp_path / slug / f"{slug}.requirements.txt").read_bytes()
        assert written.decode().split() == expected
        archive = client.get(f"/api/v1/implementations/{slug}/archive.zip").content
        packed = zipfile.ZipFile(io.BytesIO(archive)).read(f"{slug}/{slug}.requirements.txt")
        assert packed == written


@pytest.mark.slow
def test_a_librarys_kernel_leads_to_an_adapter(command, client, api, submit, tmp_path):
    load_contracts()
    adapters = stored_contract("rmsnorm").adapters
    lineage = next(one.called_lineage for one in adapters if one.library.name == "liger")
    slug = submit("fast")
    Implementation.objects.filter(slug=slug).update(lineage=lineage, install_command="pip it")
    for warnings in (
        command("vendor", slug, tmp_path / "copy", *api)["warnings"],
        command("new", tmp_path / "new", "--from", slug, *api)["warnings"],
    ):
        assert warnings[0].endswith("Install it: pip it")
        assert "rmsnorm-liger calls it, under the contract rmsnorm" in warnings[1]
    assert "work only inside" in client.get(f"/implementations/{slug}").text
    outcome = command("vendor", "rmsnorm-pytorch", tmp_path / "adapter", *api)
    assert "dtype=torch.bfloat16" in output_of(tmp_path / "adapter", outcome)


@pytest.mark.slow
def test_an_example_loads_nested_files_and_passes_output_buffers(tmp_path):
    files = {
        "src/main.py": b"from .ops import double\ndef run(x, scale, y): y.copy_(double(x) * scale)",
        "src/ops.py": b"def double(x): return x * 0 + 2",
    }
    tensor = {"shape": ["rows", "wide"], "dtype": "float16"}
    axes = {"rows": {"type": "var"}, "wide": {"type": "expr", "expression": "2 * rows"}}
    inputs = {"x": tensor, "scale": {"shape": None, "dtype": "float32"}}
    case = spec.Case({"rows": 1}, {"scale": {"type": "scalar", "value": 1.5}})
    definition = {"axes": axes, "inputs": inputs, "outputs": {"y": tensor}}
    script = example_script(
        spec.Kernel(files, spec.Entry("src/main.py", "run")),
        spec.Problem("toy", {}, [case], definition=definition),
    )
    write_files(tmp_path, {**files, "toy.example/example.py": script})
    assert "tensor([[3., 3.]]" in output_of(tmp_path, {"example": "toy.example/example.py"})
