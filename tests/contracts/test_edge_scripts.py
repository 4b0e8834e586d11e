"""A script for a bug report fails with the faulty kernel, and passes with a right one."""

import subprocess
import sys
from pathlib import Path

import pytest

from contests.edge_scripts import edge_script
from runner.edge_cases.listing import edge_cases_of
from runner.edge_cases.report import CHANGED_INPUT
from tests.contracts.training_kernels import FAULTY_NORMS, norm
from tests.helpers.edge_trials import edge_cases, pytorch_source, shipped

EDGES = Path(__file__).parent / "edges"
REPORT = {"device": {"kind": "cpu", "name": "A CPU"}, "software": {"torch": "2.11"}}


def script(contract, name, source, reason="It differs.", **sizes):
    edge = edge_cases(contract)[name]
    result = {"case": edge.shapes[0] | sizes | {"dtype": "bf16"}, "seed": 0, "reason": reason}
    return edge_script(shipped(contract).problem, edge, REPORT, result, source)


def training_script(contract, name, source):
    problem = shipped(contract).training_problem
    (edge,) = (one for one in edge_cases_of(problem) if one.name == name)
    result = {"case": edge.shapes[0] | {"dtype": "bf16"}, "seed": 0, "reason": "It differs."}
    return edge_script(problem, edge, REPORT, result, source)


def run(text):
    exec(text, {"__name__": "__main__"})


def norm_with(statement):
    return pytorch_source("rmsnorm").replace("    return", f"    {statement}\n    return")


def shared(name):
    return (EDGES / name / "wrong.py").read_text()


AS_IF_CONTIGUOUS = norm_with("x = x.as_strided(x.shape, (x.shape[1], 1))")
NOISY = "import torch\n" + norm_with("eps += float(torch.rand(1))")
LAST_TOKEN = "def run(probabilities, top_p):\n    return probabilities.argmin(-1).int()"
FAULTY = [
    ("rmsnorm", "usual_values", norm_with("weight = weight * 2"), {}),
    ("rmsnorm", "usual_values", norm_with("x, weight = x.float(), weight.float()"), {}),
    ("rmsnorm", "usual_values", norm_with("x = x[None]"), {}),
    ("rmsnorm", "tiny_rows", shared("eps-ignored"), {}),
    ("rmsnorm", "zero_eps", norm_with("eps = eps or 1e-6"), {}),
    ("rmsnorm", "zero_rows", norm_with("x *= 2"), {"reason": f"{CHANGED_INPUT} x."}),
    ("rmsnorm", "odd_sizes", norm_with("assert x.shape[1] % 8 == 0"), {"hidden": 1001}),
    ("rmsnorm", "strided_rows", AS_IF_CONTIGUOUS, {}),
    ("rmsnorm", "transposed", AS_IF_CONTIGUOUS, {}),
    ("rmsnorm", "no_rows", norm_with("x = x if len(x) else weight[None]"), {"tokens": 0}),
    ("rmsnorm", "repeatable_bits", NOISY, {"tokens": 100}),
    ("rmsnorm", "batch_invariant", norm_with("eps *= len(x) ** 2"), {"tokens": 100}),
    ("rmsnorm", "over_2_31_elements", norm_with("x = x.clone(); x[99:] = 0"), {"tokens": 134}),
    ("softmax", "masked_start", shared("softmax-masked-tile"), {}),
    ("attention-decode", "nan_in_unused_slots", shared("decode-nan-value-tail"), {}),
    ("top-p-sampling", "usual_values", LAST_TOKEN, {}),
    ("top-p-sampling", "flat_rows", shared("top-p-fixed-seed"), {"vocab": 30_000}),
]


@pytest.mark.parametrize(
    ("contract", "name", "source", "details"), FAULTY, ids=[f"{c}-{n}" for c, n, *_ in FAULTY]
)
def test_a_script_fails_with_the_faulty_kernel_alone(contract, name, source, details):
    run(script(contract, name, pytorch_source(contract), **details))
    with pytest.raises(AssertionError):
        run(script(contract, name, source, **details))


@pytest.mark.parametrize(
    ("contract", "name"),
    [
        ("attention-decode", "batch_invariant"),
        ("attention-decode", "one_token"),
        ("cross-entropy", "masked_end"),
        ("fused-add-rmsnorm", "repeatable_bits"),
        ("fused-add-rmsnorm", "strided_rows"),
        ("gemm-fp8", "largest_values"),
        ("gemm-fp8-block", "repeatable_bits"),
        ("moe", "unsorted_weights"),
        ("rope", "other_frequencies"),
    ],
)
def test_a_script_suits_a_setup_several_outputs_and_overwritten_inputs(contract, name):
    text = script(contract, name, pytorch_source(contract))
    run(text)
    with pytest.raises(AssertionError):
        noisy = "def run(*a, **k):\n    y = right(*a, **k)\n    return noisy(y)\n"
        run(text.replace("def run(", f"{NOISE}{noisy}def right("))


NOISE = """
def noisy(y):
    import torch
    return tuple(map(noisy, y)) if isinstance(y, tuple) else y * torch.rand_like(y)
"""


# It gives the right outputs, and doubles every gradient.
DOUBLING = """
def run(*arguments, **keywords):
    outputs = forward(*arguments, **keywords)
    for output in outputs if isinstance(outputs, tuple) else [outputs]:
        output.register_hook(lambda gradient: 2 * gradient)
    return outputs
"""


@pytest.mark.parametrize(
    ("contract", "name"),
    [
        ("rmsnorm", "tiny_rows"),
        ("fused-add-rmsnorm", "strided_rows"),
        ("cross-entropy", "masked_end"),
        ("linear-cross-entropy", "usual_values"),
        ("attention-prefill", "usual_values"),
        ("moe", "transposed"),
        ("moe", "call_in_between"),
        ("linear-cross-entropy", "tiny_gradients"),
    ],
)
def test_a_training_script_fails_on_wrong_gradients_alone(contract, name):
    source = pytorch_source(contract)
    run(training_script(contract, name, source))
    faulty = source.replace("def run(", "def forward(") + DOUBLING
    with pytest.raises(AssertionError, match="Wrong gradient"):
        run(training_script(contract, name, faulty))


@pytest.mark.parametrize("name", FAULTY_NORMS)
def test_a_script_shows_a_common_edge_case_of_training(name):
    run(training_script("rmsnorm", name, norm()))
    run(training_script("rmsnorm", "usual_values", FAULTY_NORMS[name]))
    with pytest.raises(AssertionError):
        run(training_script("rmsnorm", name, FAULTY_NORMS[name]))


def test_a_script_leaves_the_kernels_own_names_alone():
    source = """import torch
hidden = 1
def reference(x, weight, eps):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps) * hidden
def setup(hidden, unknown=1, dtype=None):
    return dtype
def run(x, weight, eps, state=None):
    assert state == x.dtype
    return reference(x, weight, eps)"""
    run(script("rmsnorm", "tiny_rows", source))


def test_a_script_needs_only_python_and_pytorch(tmp_path):
    text = script("softmax", "masked_start", shared("softmax-masked-tile"), "NaN\nraise SystemExit")
    (tmp_path / "fault.py").write_text(text)
    done = subprocess.run([sys.executable, "-I", "fault.py"], cwd=tmp_path, capture_output=True)
    assert b"AssertionError: 384768 of 384768 elements are wrong" in done.stderr
