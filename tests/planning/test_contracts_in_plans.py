"""A plan knows contracts only by what they declare."""

import ast
import json
import re

import pytest

from catalog.models import Operation
from contests.folders import read_folder, shipped_folder, shipped_names
from contests.operations import OPERATIONS
from planning.configs import read_architecture
from planning.shipped import SHIPPED_MODELS
from planning.steps import Serving, calls_of_both_phases
from runner.errors import InputError
from tests.helpers.contracts import GPU, copy_contract, made_up, write_results
from tests.helpers.installation import ROOT
from tests.helpers.model_plans import TINY, load_tiny_model

PACKAGES = "api authoring catalog contests evidence jobs kernelproof mirror pages planning runner"
# Here a word such as `gemm` is a family of operations, a word of a search or a config, or a
# library's name for a function. It would be there without any contract.
VOCABULARIES = (
    *("api/search/views.py", "authoring/flashinfer_logs/", "catalog/indexes/words.py"),
    *("evidence/doubts/floor.py", "mirror/readers/", "runner/formats/trace/"),
    *("runner/tolerance.py", "search/", "planning/families/", "planning/layers/mlps.py"),
)


def rows_of(client, **fields):
    body = {"config": TINY, "context": 32} | fields
    answer = client.post("/api/v1/resolve/model", body, "application/json").json()
    return {row["role"]: row for row in answer["operations"]}


def declaring(root, performs):
    """Return a copy of a shipped contract under another name, with a choice among its axes."""
    path = copy_contract(root, "gemm").path.rename(root / "acme-linear")
    text = re.sub(r"performs: .*", f"performs: {performs}", (path / "contract.yml").read_text())
    only = "{pytorch: {library: pytorch, title: Linear, calls: torch.nn.functional.linear}}"
    text = f"{text.partition('adapters:')[0]}adapters: {only}\n"
    layout = "  layout: {meaning: Of the weight., choices: [rows, tiles], default: rows}\n"
    (path / "contract.yml").write_text(text.replace("\naxes:\n", f"\naxes:\n{layout}"))
    return read_folder(path)


@pytest.mark.django_db(transaction=True)
def test_a_contract_from_outside_fills_a_row_and_its_package(
    client, command, live_server, tmp_path
):
    load_tiny_model(tmp_path / "ours")
    axes = "{m: tokens, n: outputs, k: inputs, layout: tiles}"
    theirs = declaring(tmp_path / "theirs", f"{{operation: linear, axes: {axes}}}")
    down = {"layout": "tiles", "n": 64, "k": 96, "dtype": "bf16"}
    results = [made_up(theirs, "pytorch", down | {"m": m}, 100, "graph") for m in (1, 2)]
    results[0]["software"]["packages"] = results[1]["software"]["packages"] = {}
    write_results(theirs, results)
    (theirs.path / "LICENSE").write_text((ROOT / "LICENSE").read_text())
    command("import", "contracts", theirs.path)

    assert rows_of(client)["Down projection"]["contract"] == "gemm"
    rows = rows_of(client, batch=2)
    filled = rows["Down projection"]
    assert (filled["contract"], filled["case"]) == ("acme-linear", down | {"m": 2})
    assert (filled["best"]["slug"], filled["stepNs"]) == ("acme-linear-pytorch", 200)
    assert "bench gemm " in rows["LM head"]["gap"]["command"]

    (tmp_path / "config.json").write_text(json.dumps(TINY))
    flags = ("--gpu", GPU, "--batch=2", f"--api={live_server.url}/api/v1")
    plan = command("model", tmp_path, "--vendor", tmp_path / "best", *flags)
    assert {"acme_linear", "gemm"} < set(plan["package"]["functions"])
    runs = json.loads((tmp_path / "best/dispatch.kernelproof.json").read_text())["runs"]
    assert [run["case"]["m"] for run in runs if run["contract"] == "acme-linear"] == [1, 2]


def test_a_plan_names_our_contracts_where_the_catalog_declares_none(db, client, tmp_path):
    without = rows_of(client)
    reason = without["LM head"]["gap"]["reason"]
    assert reason == "This server has not loaded the contract gemm."
    load_tiny_model(tmp_path)
    loaded = rows_of(client)
    for role, row in loaded.items():
        assert (row["contract"], row["case"]) == (without[role]["contract"], without[role]["case"])
    # As 0.2.0 stored them.
    for operation in Operation.objects.all():
        del operation.manifest["spec"]["contract"]["performs"]
        operation.save()
    assert rows_of(client) == loaded


@pytest.mark.parametrize(
    ("performs", "message"),
    [
        ("{operation: matmul}", "performs.operation is one of linear, "),
        ("{operation: linear}", "a formula over tokens, inputs, outputs: cannot evaluate 'm'"),
        ("{operation: linear, axes: {rows: tokens}}", "names rows, which is no axis"),
        ("{operation: linear, sizes: {}}", "sizes"),
    ],
)
def test_a_wrong_declaration_says_why(tmp_path, performs, message):
    with pytest.raises(InputError, match=message):
        declaring(tmp_path, performs)


def test_each_operation_has_its_listed_sizes_and_one_of_our_contracts():
    quantized = [{"quant_method": "fp8"}, {"quant_method": "gptq", "bits": 4}]
    configs = [one.config for one in SHIPPED_MODELS] + [{"model_type": "qwen3_next"}]
    configs += [{"model_type": "gemma3", "quantization_config": one} for one in quantized]
    models = [read_architecture(config) for config in configs]
    calls = [call for model in models for call in calls_of_both_phases(model, Serving())]
    assert {call.operation for call in calls} >= set(OPERATIONS) - {"layer_norm", "cross_entropy"}
    assert [c for c in calls if not c.sizes.keys() >= set(OPERATIONS.get(c.operation, ()))] == []
    declared = [shipped_folder(name).contract.performs for name in shipped_names()]
    assert {one.operation for one in declared if one} == set(OPERATIONS)


def test_no_code_outside_its_folder_names_a_contract():
    names, found = shipped_names(), []
    as_contract = re.compile(rf"(contracts/|contract[-:]|contract' '|bench )({'|'.join(names)})\b")
    for package in (*PACKAGES.split(), "search", "templates"):
        for path in (ROOT / package).rglob("*"):
            name = path.relative_to(ROOT).as_posix()
            if path.suffix not in (".py", ".html", ".js", ".txt") or "migrations" in path.parts:
                continue
            text = path.read_text()
            found += [(name, match[0]) for match in as_contract.finditer(text)]
            if name.endswith((".py", ".py.txt")) and not name.startswith(VOCABULARIES):
                values = [getattr(node, "value", None) for node in ast.walk(ast.parse(text))]
                found += [(name, value) for value in values if value in names]
    assert found == []
