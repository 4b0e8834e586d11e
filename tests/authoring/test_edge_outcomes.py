"""Edge cases through `bench`, `check` and the sandbox, on the CPU."""

import io
import json
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from django.core.management import call_command

from contests.bench import edge_problems
from contests.folders import read_folder, shipped_folder
from runner.client import EdgeRequest
from runner.errors import InputError
from runner.spec import Entry, Kernel, Rival
from tests.contracts.test_outside_folders import HEADER, LIBRARIES, REFERENCE, SCALE, write
from tests.contracts.training_kernels import FAULTY_NORMS

EDGES = Path(__file__).parents[1] / "contracts/edges"
EXPECTED = json.loads((EDGES / "expected.json").read_text())
RIGHT_NORM = (EDGES / "eps-ignored/right.py").read_text()
ON_THE_CPU = ("--device", "cpu", "--mode", "device")
SMALL_NORM = {"tokens": 8, "hidden": 256, "dtype": "bf16"}


@pytest.fixture
def run(db, monkeypatch, runner):
    """Runs a command with the warm runner, and returns its JSON report, also if it fails."""
    monkeypatch.setattr("kernelproof.home.is_migrated", lambda: True)
    monkeypatch.setattr("kernelproof.management.commands.bench.make_runner", lambda: runner)
    monkeypatch.setattr("kernelproof.management.commands.bench.closing", nullcontext)

    def run(*arguments, fails=False):
        out = io.StringIO()
        with pytest.raises(SystemExit, match="1") if fails else nullcontext():
            call_command(*map(str, arguments), "--json", stdout=out, stderr=io.StringIO())
        return json.loads(out.getvalue())

    return run


def not_right(rows, kernel=None):
    """The largest edge case needs a GPU."""
    return {
        row["name"]: row["outcome"]
        for row in rows
        if row.get("kernel") == kernel
        and row["outcome"] != "right"
        and row["name"] != "over_2_31_elements"
    }


def tried(runner, problem, source, case=SMALL_NORM):
    rival = Rival("mine", Kernel({"k.py": source.encode()}, Entry("k.py", "run")))
    (one,) = edge_problems(problem, [case])
    (report,) = runner.try_edge_cases([EdgeRequest(rival, one, False)], runner.machine.devices[0])
    return report["edgeCases"]


@pytest.mark.parametrize("contract", sorted({one["contract"] for one in EXPECTED.values()}))
def test_faults_from_public_reports_are_caught_and_their_twins_pass(contract, run, tmp_path):
    faults = {name: one for name, one in EXPECTED.items() if one["contract"] == contract}
    # Some faults have the same twin.
    twins = {(EDGES / name / "right.py").read_text() for name in faults}
    sources = {f"{name}.py": (EDGES / name / "wrong.py").read_text() for name in faults}
    sources |= {f"right-{number}.py": source for number, source in enumerate(twins)}
    kernels = [f"--kernel={write(tmp_path, sources) / name}" for name in sources]
    cases = {f"--case={one['case']}" for one in faults.values()}
    fails = any(one["required"] for one in faults.values())
    report = run("bench", contract, *cases, *kernels, *ON_THE_CPU, fails=fails)

    own = [row for row in report["results"] if row["library"] is None]
    assert len(own) == len(sources) * len(cases)
    for row in own:
        fault = faults.get(row["kernel"].removesuffix(".py"))
        if fault and fault["required"]:
            assert (row["status"], row["rank"]) == ("incorrect_numerical", None), row["kernel"]
            assert row["reason"].startswith("On the edge case") and row["medianNs"]
        else:
            assert row["status"] == "passed", row["reason"]
            limits = not_right(report["edgeCases"], row["kernel"])
            assert limits.get("nan_in_unused_slots") == (fault and "wrong")


def test_check_fails_a_folder_on_a_required_edge_case(run, tmp_path):
    run("new", tmp_path, "--contract", "rmsnorm")
    write(tmp_path, {"kernel.py": (EDGES / "eps-ignored/wrong.py").read_text()})
    result = run("check", tmp_path, "--case=tokens=8,hidden=256", "--device=cpu", fails=True)
    assert result["status"] == "incorrect_numerical"
    assert result["reason"].startswith("On the edge case tiny_rows")
    assert result["edgeCases"][0]["outcome"] == "right"


def test_check_finds_a_wrong_gradient_only_in_the_training_pass(run, tmp_path):
    run("new", tmp_path, "--contract", "rmsnorm")
    source = """import torch
def run(x, weight, eps):
    scale = torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps).detach()
    return (x * scale * weight).to(x.dtype)
"""
    write(tmp_path, {"kernel.py": source})
    asked = ("check", tmp_path, "--case=tokens=8,hidden=256", "--device=cpu")
    assert run(*asked, "--tests-only")["status"] == "passed"
    result = run(*asked, "--pass=training", fails=True)
    assert (result["status"], result["protocol"]["pass"]) == ("incorrect_numerical", "training")
    assert "grad_x" in result["reason"]
    assert "--pass training" in result["diagnosis"]["reproduce"]


def test_measure_and_a_baseline_also_find_a_fault_that_only_an_edge_case_shows(run, tmp_path):
    wrong, case = EDGES / "eps-ignored/wrong.py", ("--case=tokens=8,hidden=256", "--device=cpu")
    result = run("measure", wrong, "--problem", "rmsnorm", *case, fails=True)
    assert result["reason"].startswith("On the edge case tiny_rows")
    for name in ("old", "new"):
        run("new", tmp_path / name, "--contract", "rmsnorm")
    write(tmp_path / "new", {"kernel.py": wrong.read_text()})
    limit = ("--baseline", tmp_path / "old", "--max-regression=100000%")
    (compared,) = run("check", tmp_path / "new", *limit, *case, fails=True)["cases"]
    assert compared["outcome"] == "failed" and "tiny_rows" in compared["reason"]


@pytest.mark.parametrize("name", ["call_in_between", "updated_weights"])
def test_the_sandbox_calls_a_kernel_as_an_edge_case_of_training_says(runner, name):
    results = tried(runner, shipped_folder("rmsnorm").training_problem, FAULTY_NORMS[name])
    assert [one["name"] for one in results if one["outcome"] != "right"] == [name]


def test_a_file_that_never_runs_does_not_pass(failure, tmp_path):
    (path := tmp_path / "mine.py").write_text("def run(*arguments):\n    return undefined\n")
    own = ("--device=cpu", "--library=liger", "--kernel", path)
    message = failure("bench", "rmsnorm", *own, "--edge-cases-only")
    assert "mine.py is right on no edge case" in message and "undefined" in message
    case = "--case=tokens=8,kv_heads=2,head_dim=64,page_size=16,cache=fp8"
    assert 'OPTIONS = ["cache"]' in failure("bench", "kv-cache-write", case, "--kernel", path)


def test_each_way_to_fail_ends_its_edge_case_alone(runner):
    source = f"""{RIGHT_NORM.replace("def run", "def right")}
import os, time
def run(x, weight, eps):
    if eps == 0:
        os.abort()
    if eps == 0.5:
        time.sleep(1000)
    if eps == 1e-8:
        raise ValueError("eps is too small")
    y = right(x, weight, eps)
    if weight.min() < 0:
        weight.abs_()
    if len(x) and not x[0].any():
        return None
    if weight[7] == 4:
        return y, y
    if len(x) and x.max() > 1e9:
        return y.float()
    if x.stride(1) > 1:
        x.zero_()
    return y
"""
    rows = tried(runner, replace(shipped_folder("rmsnorm").problem, timeout_s=4), source)
    assert not_right(rows) == {
        "zero_eps": "crashed",
        "large_eps": "crashed",
        "small_eps": "refused",
        **dict.fromkeys(["signed_weights", "zero_rows", "outliers", "large_rows"], "wrong"),
        "transposed": "wrong",
    }
    reasons = {row["name"]: row["reason"] for row in rows}
    assert "eps is too small" in reasons["small_eps"]
    assert "changed its input weight" in reasons["signed_weights"]
    assert "needs a GPU" in reasons["over_2_31_elements"]


def test_a_kernel_that_refuses_an_odd_vocabulary_keeps_its_cases(run, tmp_path):
    source = "def run(x):\n    assert x.shape[1] % 8 == 0, 'odd'\n    return x.softmax(-1)"
    kernel = write(tmp_path, {"even.py": source}) / "even.py"
    options = ["--case=tokens=4,vocab=64", "--kernel", kernel, "--library=pytorch"]
    report = run("bench", "softmax", *options, *ON_THE_CPU)
    assert {row["kernel"]: row["status"] for row in report["results"]} == {
        "even.py": "passed",
        "softmax-pytorch": "passed",
    }
    assert not_right(report["edgeCases"], "even.py") == {"odd_sizes": "refused"}


def test_a_shipped_adapters_report_is_reused_and_a_users_file_is_tried_again(run, tmp_path):
    def start_times(folder):
        options = ["--kernel", EDGES / "eps-ignored/right.py", "--save", folder]
        report = run("bench", "rmsnorm", *options, "--edge-cases-only", "--device=cpu")
        assert (report["results"], not_right(report["edgeCases"], "right.py")) == ([], {})
        (saved,) = folder.glob("rmsnorm/results/edge-cases/*")
        lines = map(json.loads, saved.read_text().splitlines())
        return [(one["startedAt"], one["wallSeconds"]) for one in lines]

    (adapter, own), (adapter_again, own_again) = (start_times(tmp_path / name) for name in "ab")
    assert adapter == adapter_again
    assert own != own_again


def test_a_library_with_no_adapter_here_is_named(failure):
    assert "There are: pytorch" in failure("bench", "rmsnorm", "--library", "nothing")


@pytest.fixture
def scale(tmp_path):
    files = {"contract.yml": SCALE, "libraries.yml": LIBRARIES, "reference.py": HEADER + REFERENCE}
    return write(tmp_path / "scale", files | {"adapters/acme.py": SCALE_KERNEL})


SCALE_KERNEL = """
def setup(by):
    return {"two": 2, "three": 3}[by]
def run(x, state):
    return x.as_strided(x.shape, (8, 1)) * state
"""
SCALE_CASE = {"rows": 4, "by": "two", "dtype": "fp32"}


def test_a_contract_with_no_edge_cases_of_its_own_gets_the_common_ones(run, scale):
    rows = run("bench", scale, "--edge-cases-only", "--device=cpu")["edgeCases"]
    assert {"usual_values", "no_rows", "repeatable_bits"} < {row["name"] for row in rows}
    assert not_right(rows, "scale-acme") == {"strided_rows": "wrong", "transposed": "wrong"}


ROUTER = """
OPTIONS = ["scoring", "groups", "top_groups"]
def run(logits, top_k, **options):
    raise ValueError("it got as far as a call")
"""


def test_a_kernel_for_other_sizes_is_tried_on_a_test_that_the_contract_allows(runner):
    folder = shipped_folder("moe-routing")
    kernel = Kernel({"k.py": ROUTER.encode()}, Entry("k.py", "run"))
    wanted = [EdgeRequest(Rival("mine", kernel, condition="groups > 1"), folder.problem, False)]
    (report,) = runner.try_edge_cases(wanted, runner.machine.devices[0])
    called = {one["name"]: one for one in report["edgeCases"] if "as far as" in one["reason"]}
    assert called["large_logits"]["case"]["groups"] == 8
    # It sets `scoring` to softmax, which the contract does not allow with groups.
    assert "negative_logits" not in called


FAULTY_EDGE_CASES = {
    "raises": ("1 / 0", "ZeroDivisionError"),
    "other_shape": ("return {'x': x[:1]}", "x is torch.float32 [1, 8]"),
    "other_dtype": ("return {'x': x.half()}", "x is torch.float16"),
    "unknown_input": ("return {'z': x}", "not an input"),
    "no_answer": ("x.fill_(float('nan'))", "not finite"),
    "no_dict": ("return 3", "problem's own code"),
}


def test_a_faulty_edge_case_blames_no_kernel(runner, scale):
    functions = [f"def {n}(x):\n 'About.'\n {body}" for n, (body, _) in FAULTY_EDGE_CASES.items()]
    problem = read_folder(write(scale, {"edge_cases.py": "\n".join(functions)})).problem
    rows = {row["name"]: row for row in tried(runner, problem, SCALE_KERNEL, SCALE_CASE)}
    for name, (_, message) in FAULTY_EDGE_CASES.items():
        assert (rows[name]["outcome"], message in rows[name]["reason"]) == ("not_tried", True)
    assert rows["no_rows"]["outcome"] == "right"


def test_edge_cases_that_cannot_be_imported_blame_no_kernel(runner, scale):
    problem = read_folder(write(scale, {"edge_cases.py": "raise KeyError('oops')"})).problem
    for row in tried(runner, problem, SCALE_KERNEL, SCALE_CASE):
        assert (row["outcome"], "oops" in row["reason"]) == ("not_tried", True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(:", r"edge_cases\.py: .*line 1"),
        ("def bare(x):\n    pass", "bare needs a docstring"),
        ("def no_rows(x):\n    'About.'", "no_rows is a common edge case"),
        ("OPTIONAL = {'absent': None}", "absent .* not defined"),
        ("CASES = [{'columns': 3}]", r"edge_cases\.py: .*columns"),
        ("CASES = [{'rows': 2**3}]", "CASES .* plain values"),
        ("CASES = [{}]\nCASES += [{}]", "CASES must be set once"),
        ("CASES: list = 3", "CASES must be a list of dicts"),
        ("def many(*, calls=0):\n    'About.'", "from 1 to 1,000 calls"),
        ("def wide(*, rows=len('a')):\n    'About.'", "wide .* plain values"),
    ],
)
def test_an_unreadable_file_of_edge_cases_gets_a_clear_error(scale, source, message):
    with pytest.raises(InputError, match=message):
        read_folder(write(scale, {"edge_cases.py": source}))
