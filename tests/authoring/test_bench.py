"""`bench` on the CPU back end, with real processes."""

import json
from dataclasses import replace

import pytest

from authoring.bench_report import ranked, result_row
from contests.folders import shipped_folder
from runner.spec import Entry, Kernel, Rival
from tests.helpers.contracts import made_up

NORM = "(x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps) * {}).to(x.dtype)"
KERNELS = {
    "with_state.py": "def setup(weight, hidden):\n    return weight.float().view(hidden)\n"
    f"def run(x, weight, eps, state):\n    return {NORM.format('state')}\n",
    "with_global.py": "def setup(weight):\n    global packed\n    packed = weight.float()\n"
    f"def run(x, weight, eps):\n    return {NORM.format('packed')}\n",
    "stale_weight.py": "kept = []\ndef run(x, weight, eps):\n    kept.append(weight.float())\n"
    f"    return {NORM.format('kept[0]')}\n",
    "wrong_in_loops.py": "last = [0]\ndef run(x, weight, eps):\n"
    "    last.append(x.data_ptr())\n    ahead = last[-1] - last[-2] == x.nbytes\n"
    f"    return {NORM.format('weight')} + ahead\n",
    "peeking.py": "def setup(x):\n    pass\ndef run(x, weight, eps):\n    return x\n",
    "dying_on_16.py": "import os\ndef run(x, weight, eps):\n    len(x) == 16 and os._exit(3)\n"
    f"    return {NORM.format('weight')}\n",
}
SMALL, LARGER = ({"tokens": tokens, "hidden": 64, "dtype": "bf16"} for tokens in (16, 32))


@pytest.mark.slow
@pytest.mark.embedded
def test_each_kernel_case_and_mode_gets_its_own_verdict(installation):
    files = []
    for name, source in KERNELS.items():
        (installation.folder / name).write_text(f"import torch\n{source}")
        files += ["--kernel", name]
    cases = ["--case", "tokens=16,hidden=64", "--case", "hidden=64, tokens=32,dtype=bfloat16"]
    done = installation.run(
        "bench", "rmsnorm", *cases, *files, "--device", "cpu", "--json", "--save", "out"
    )
    assert done.returncode == 1, done.stderr
    rows = json.loads(done.stdout)["results"]

    def statuses(kernel, case):
        return {r["mode"]: r["status"] for r in rows if (r["kernel"], r["case"]) == (kernel, case)}

    passed = {"device": "passed", "eager": "passed"}
    for kernel in ("rmsnorm-pytorch", "with_state.py", "with_global.py"):
        assert statuses(kernel, SMALL) == statuses(kernel, LARGER) == passed
    assert statuses("dying_on_16.py", SMALL) == {"device": "crashed", "eager": "crashed"}
    assert statuses("dying_on_16.py", LARGER) == passed
    assert statuses("wrong_in_loops.py", SMALL)["eager"] == "incorrect_numerical"
    assert "passed" not in statuses("stale_weight.py", LARGER).values()
    by_kernel = {row["kernel"]: row for row in rows}
    assert "setup asks for x" in by_kernel["peeking.py"]["reason"]
    assert by_kernel["rmsnorm-liger"]["status"] == "unsupported"
    assert by_kernel["rmsnorm-pytorch"]["library"] == "pytorch"
    assert by_kernel["rmsnorm-pytorch"]["versions"]["torch"]
    assert all((row["medianNs"] is not None) == (row["status"] == "passed") for row in rows)
    (saved,) = (installation.folder / "out/rmsnorm/results").glob("*.jsonl")
    assert len(saved.read_text().splitlines()) == 7 * 2 * 2


TRAINED = {
    "right.py": NORM.format("weight"),
    "constant_norm.py": NORM.format("weight").replace("eps)", "eps).detach()"),
    "no_backward.py": NORM.format("weight") + ".detach()",
}


@pytest.mark.slow
@pytest.mark.embedded
def test_training_checks_gradients_and_is_saved_and_resumed_beside_the_forward_pass(installation):
    files = []
    for name, body in TRAINED.items():
        source = f"import torch\ndef run(x, weight, eps):\n    return {body}\n"
        (installation.folder / name).write_text(source)
        files += ["--kernel", name]

    def bench(*more):
        asked = ("rmsnorm", "--case", "tokens=16,hidden=64", "--device", "cpu", "--mode", "device")
        return json.loads(
            installation.run("bench", *asked, "--json", "--save", "out", *more).stdout
        )

    first = bench("--pass", "training", *files)
    rows = {row["kernel"]: row for row in first["results"]}
    assert {row["pass"] for row in (*first["results"], *first["edgeCases"])} == {"training"}
    assert rows["rmsnorm-pytorch"]["status"] == rows["right.py"]["status"] == "passed"
    assert rows["constant_norm.py"]["status"] == "incorrect_numerical"
    assert "grad_x" in rows["constant_norm.py"]["reason"]
    assert rows["no_backward.py"]["status"] == "unsupported"
    assert "rmsnorm-quack" in rows
    assert "rmsnorm-flashinfer" not in rows
    outcomes = {(one["kernel"], one["outcome"]) for one in first["edgeCases"] if one["required"]}
    assert {("right.py", "right"), ("constant_norm.py", "wrong")} <= outcomes
    assert {outcome for name, outcome in outcomes if name == "no_backward.py"} == {"not_tried"}

    (forward,) = bench("--library", "pytorch")["results"]
    assert (forward["pass"], forward["isFromSaved"]) == ("forward", False)
    again = bench("--pass", "training", "--kernel", "constant_norm.py")["results"]
    assert [row["isFromSaved"] for row in again if row["kernel"] == "constant_norm.py"] == [True]


def test_a_wrong_answer_unranks_its_kernel_on_every_case_and_mode():
    outcomes = [(SMALL, "incorrect_numerical"), (SMALL, 4000, "eager"), (LARGER, 9000, "eager")]
    results = [made_up(shipped_folder("rmsnorm"), "liger", *one) for one in outcomes]
    rows = ranked(
        [result_row("rmsnorm", "liger", "liger", one) for one in results], [SMALL, LARGER]
    )
    assert [row["rank"] for row in rows] == [None, None, None]
    assert "in device mode" in rows[2]["reason"]


def test_a_kernel_cannot_see_a_rivals_processes_or_files(runner):
    contract = shipped_folder("rmsnorm")
    spy = f"""
import glob, torch
open("/scratch/mark-" + NAME, "w").close()
def run(x, weight, eps):
    marks = {{path[-1] for path in glob.glob("/proc/*/root/scratch/mark-*")}}
    assert marks == {{NAME}}, marks
    return {NORM.format("weight")}
"""
    sources = {name: f"NAME = {name!r}{spy}".encode() for name in "ab"}
    rivals = [Rival(n, Kernel({"k.py": text}, Entry("k.py", "run"))) for n, text in sources.items()]
    results = runner.bench(
        rivals, contract.problem_for([SMALL]), runner.machine.devices[0], ["device"]
    )
    assert [(one["status"], one["reason"]) for (one,) in results] == [("passed", None)] * 2


def test_a_rival_that_hangs_or_dies_as_it_loads_spares_the_others(runner):
    sources = {
        "hangs": "import time\ntime.sleep(1000)",
        "dies": "import os\nos._exit(3)",
        "right": f"import torch\ndef run(x, weight, eps):\n    return {NORM.format('weight')}",
    }
    rivals = [
        Rival(name, Kernel({"k.py": text.encode()}, Entry("k.py", "run")))
        for name, text in sources.items()
    ]
    problem = replace(shipped_folder("rmsnorm").problem_for([SMALL]), timeout_s=4)
    results = runner.bench(rivals, problem, runner.machine.devices[0], ["device"])
    assert [one["status"] for (one,) in results] == ["timeout", "crashed", "passed"]


@pytest.mark.embedded
def test_a_file_that_gets_no_time_at_all_fails_the_command(installation):
    (installation.folder / "mine.py").write_text("import absent_library\n")
    arguments = ["--case", "tokens=2,hidden=8", "--device", "cpu", "--mode", "device"]
    done = installation.run("bench", "rmsnorm", "--kernel", "mine.py", *arguments)
    assert (done.returncode, "mine.py: unsupported" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rms"], "No contract is named 'rms'"),
        (["rmsnorm", "--case", "tokens=8"], "gives tokens, hidden"),
        (["rmsnorm", "--case", "tokens=0,hidden=8"], "whole number from 1"),
        (["rmsnorm", "--case", "tokens=8,hidden=8,dtype=int4"], "one of bf16"),
        (["rmsnorm", "--case", "tokens=8,tokens=9"], "each name once"),
        (["rmsnorm", "--kernel", "absent.py"], "absent.py"),
        (["all", "--case", "tokens=8,hidden=8"], "one contract"),
    ],
)
def test_bad_input_is_named_before_anything_starts(failure, arguments, message):
    assert message in failure("bench", *arguments)
