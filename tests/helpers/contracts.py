"""A copy of a shipped contract, with made-up results from a GPU that does not exist."""

import json
import shutil

from contests.files.jsonl import read_lines
from contests.folders import SHIPPED_DIR, read_folder
from mirror.contracts import load_contracts
from runner.edge_cases.report import REPORT_FORMAT, untried
from runner.result import of_pass
from tests.helpers.installation import ROOT

GPU = "Imaginary G1"
TEMPLATE = ROOT / "tests/formats/release-0.1.0/result.json"
SMALL = {"tokens": 1, "hidden": 4096, "dtype": "bf16"}
LARGE = {"tokens": 8192, "hidden": 4096, "dtype": "bf16"}


def made_up(contract, adapter, case, outcome, mode="device", version="1.0", day=1, gpu=GPU):
    """Return a result. `outcome` is a time in nanoseconds, or the status of a failure."""
    found = next(
        one for one in contract.entrants if one.name == f"{contract.contract.name}-{adapter}"
    )
    result = json.loads(TEMPLATE.read_text())
    result["kernel"] = {"digest": found.kernel.digest, "entry": "adapter.py::run"}
    digest = contract.problem.digest
    result["problem"] = {"name": contract.contract.name, "digest": digest, "rankingBy": "last"}
    result["protocol"] |= {"version": 2, "mode": mode, **of_pass(contract.problem.pass_name)}
    result["device"] |= {"kind": "cuda", "name": gpu, "architecture": "sm_90", "driver": "1.2"}
    result["software"]["packages"] = {found.adapter.library.package: version}
    result |= {"case": case, "flags": [], "startedAt": f"2026-01-{day:02}T00:00:00.000Z"}
    if isinstance(outcome, str):
        result["protocol"]["precision"] = "unknown"
        failure = {"status": outcome, "reason": "A made-up reason.", "score": None, "cases": []}
        return result | failure
    low, high = outcome * 0.99, outcome * 1.01
    times = {"medianNs": outcome, "lowNs": low, "highNs": high, "shareOfLimit": 0.5}
    return result | {
        "score": {"valueNs": outcome, "lowNs": low, "highNs": high},
        "cases": [result["cases"][0] | times | {"args": case}],
    }


def made_up_edges(contract, adapter, outcomes=None, version="1.0", dtype="bf16", gpu=GPU):
    """Return a report of edge cases, which is right on all that `outcomes` does not name."""
    result = made_up(contract, adapter, SMALL, 1, version=version, gpu=gpu)
    outcomes = outcomes or {}
    shared = ("kernel", "problem", "device", "software", "startedAt", "wallSeconds")
    edges = [
        untried(edge, "A made-up reason." if edge.name in outcomes else None)
        | {"outcome": outcomes.get(edge.name, "right")}
        | ({"case": SMALL, "seed": 1} if edge.name in outcomes else {})
        for edge in contract.contract.edge_cases
    ]
    own = {"format": REPORT_FORMAT, "version": 1, "dtype": dtype, "edgeCases": edges}
    return own | of_pass(contract.problem.pass_name) | {key: result[key] for key in shared}


def copy_contract(root, name="rmsnorm"):
    shutil.copytree(SHIPPED_DIR / name, root / name, ignore=shutil.ignore_patterns("results"))
    return read_folder(root / name)


def shipped_results():
    return [line for path in SHIPPED_DIR.glob("*/results/*.*") for _, line in read_lines(path)]


def write_results(contract, results):
    (contract.path / "results").mkdir(exist_ok=True)
    lines = "".join(json.dumps(result) + "\n" for result in results)
    (contract.path / "results/imaginary.jsonl").write_text(lines)


def load_rmsnorm(root):
    """Load one clear win, one tie, one wrong answer and a second mode."""
    contract = copy_contract(root)
    rows = [
        ("pytorch", SMALL, 6000),
        ("flashinfer", SMALL, 2000),
        ("liger", SMALL, 4000),
        ("fla", SMALL, "incorrect_numerical"),
        ("pytorch", LARGE, 90_000),
        ("flashinfer", LARGE, 45_100),
        ("liger", LARGE, 45_000),
        ("pytorch", SMALL, 9000, "graph"),
        ("liger", SMALL, "not_capturable", "graph"),
    ]
    results = [made_up(contract, *row) for row in rows]
    results[1]["protocol"]["precision"] = "reduced"
    results[3]["failedCase"] = {"tokens": 3}
    write_results(contract, results)
    assert load_contracts(root).skips == []
    return contract
