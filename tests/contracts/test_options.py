"""Options, conditional inputs and a case's own modes, through the real command on the CPU."""

import pytest

from authoring.bench_report import table_lines
from authoring.edge_report import edge_lines
from contests.edge_scripts import edge_script
from contests.folders import read_folder
from runner.edge_cases.listing import edge_cases_of
from tests.contracts.test_outside_folders import write

MANIFEST = """\
format: kernelproof-contract
version: 1
title: Shift
description: Doubles a row, and may clamp and shift it.
axes:
  tokens: Rows.
  hidden: Elements in a row.
  limit: {meaning: The largest value., default: 0, opt_in: true}
  bias: {meaning: What is added., choices: [none, learned], default: none, opt_in: true}
performs: {operation: rms_norm}
inputs:
  x: {shape: [tokens, hidden]}
  limit: {static: true, when: limit > 0}
  bias: {shape: [hidden], static: true, when: bias == 'learned'}
outputs:
  y: {shape: [tokens, hidden], dtype: float32, dtype_when: bias == 'learned'}
tolerances:
  bf16: {relative: 0.02, absolute: 0.02}
bytes: 2 * tokens * hidden * element_bytes
flops: tokens * hidden
tests:
  - {tokens: 3, hidden: 17}
  - {tokens: 3, hidden: 17, limit: 1, bias: learned}
cases:
  - {tokens: 8, hidden: 64}
  - {tokens: 8, hidden: 64, bias: learned, modes: [eager]}
adapters:
  whole: {library: pytorch, title: All options, calls: torch.add, cpu: true}
"""
REFERENCE = """\
import torch

def static_inputs(hidden, bias, dtype, device):
    return {"bias": torch.randn(hidden, dtype=dtype, device=device)} if bias == "learned" else {}

def inputs(tokens, hidden, dtype, device):
    return {"x": torch.randn(tokens, hidden, dtype=dtype, device=device)}

def reference(x, limit=0, bias=None):
    y = (2 * x.float()).clamp(max=limit or torch.inf)
    return y if bias is None else y + bias
"""
EDGES = '''\
def large_bias(bias, *, limit=1):
    """A limit alone, or with a large bias."""
    assert bias is None
'''
WHOLE = """\
OPTIONS = ["limit", "bias"]

def run(x, limit=0, bias=None):
    y = (2 * x).clamp(max=limit) if limit else 2 * x
    return y if bias is None else y.float() + bias
"""
PLAIN = "def run(x):\n    return 2 * x\n"


@pytest.fixture
def shift(tmp_path):
    files = {"contract.yml": MANIFEST, "reference.py": REFERENCE, "edge_cases.py": EDGES}
    write(tmp_path / "shift", files | {"adapters/whole.py": WHOLE, "plain.py": PLAIN})
    return tmp_path / "shift"


@pytest.mark.slow
def test_a_kernel_gets_only_the_options_that_it_declares(shift, command):
    report = command("bench", shift, "--device", "cpu", "--kernel", shift / "plain.py")
    assert {row["status"] for row in report["results"]} == {"passed"}
    assert sorted((r["kernel"], r["case"]["bias"], r["mode"]) for r in report["results"]) == [
        ("plain.py", "none", "device"),
        ("plain.py", "none", "eager"),
        ("shift-whole", "learned", "eager"),
        ("shift-whole", "none", "device"),
        ("shift-whole", "none", "eager"),
    ]
    faults = [e for e in report["edgeCases"] if e["outcome"] not in ("right", "not_tried")]
    assert [(e["kernel"], e["name"], e["outcome"]) for e in faults] == [
        ("plain.py", "large_bias", "refused")
    ]
    options = {"shift": read_folder(shift).contract.options}
    lines = [*table_lines(report["results"], {"shift": []}, options)]
    assert "shift tokens=8,hidden=64,dtype=bf16, device" in lines
    assert "shift tokens=8,hidden=64,bias=learned,dtype=bf16, eager" in lines
    text = "\n".join(edge_lines(report["edgeCases"], options))
    assert ("options that it does not take: limit" in text, "refused" in text) == (True, False)


@pytest.mark.slow
def test_an_adapter_for_one_option_alone_is_tried_with_that_option(shift, command):
    manifest = MANIFEST.replace("cpu: true}", "cpu: true, supports: bias == 'learned'}")
    as_if_contiguous = "    x = x.as_strided(x.shape, (x.shape[1], 1))\n    y = "
    faulty = WHOLE.replace("    y = ", as_if_contiguous)
    write(shift, {"contract.yml": manifest, "adapters/whole.py": faulty})
    report = command("bench", shift, "--device", "cpu", "--edge-cases-only")
    outcomes = {one["name"]: one["outcome"] for one in report["edgeCases"]}
    assert (outcomes["usual_values"], outcomes["strided_rows"]) == ("right", "wrong")


def test_a_script_passes_conditional_inputs_by_keyword(shift):
    problem = read_folder(shift).problem
    edge = edge_cases_of(problem)[0]
    report = {"device": {"kind": "cpu", "name": "A CPU"}, "software": {"torch": "2.11"}}
    case = edge.shapes[0] | {"bias": "learned", "dtype": "bf16"}
    result = {"case": case, "seed": 0, "reason": "It differs."}
    exec(edge_script(problem, edge, report, result, WHOLE), {})
    with pytest.raises(AssertionError):
        exec(edge_script(problem, edge, report, result, WHOLE.replace("+ bias", "")), {})


def test_a_call_with_further_sizes_needs_their_axes(shift):
    contract, sizes = read_folder(shift).contract, {"tokens": 2, "hidden": 8}
    assert contract.axes_for(sizes | {"bias": "learned"}) == sizes | {"bias": "learned"}
    assert contract.can_perform("rms_norm", sizes | {"bias": "learned", "limit": 3})
    assert not contract.can_perform("rms_norm", sizes | {"bias": "fixed"})
    assert not contract.can_perform("rms_norm", sizes | {"window": 128})
