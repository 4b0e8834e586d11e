"""The libraries need a GPU, so small modules stand in for them, and the CPU takes its name."""

import importlib
import json
import sys
from types import SimpleNamespace

import pytest
import torch

from benchmarks import decoder_layer
from benchmarks.dispatch import arguments_of
from catalog.models import Implementation
from mirror.contracts import load_contracts
from mirror.readers.contract_folder import shipped_contract, shipped_names
from search.model_plans.steps import Serving
from tests.helpers.contracts import GPU, copy_contract, load_rmsnorm, made_up, write_results
from tests.helpers.model_plans import TINY, load_tiny_model

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.slow]


@pytest.fixture
def api(live_server):
    return ("--api", f"{live_server.url}/api/v1")


@pytest.fixture
def imported(tmp_path, monkeypatch):
    def load(name="best", gpu=GPU):
        monkeypatch.syspath_prepend(tmp_path)
        package = importlib.import_module(name)
        sys.modules[f"{name}._dispatch"].device_name = lambda device: gpu
        return package

    yield load
    for name in [name for name in sys.modules if name.startswith("best")]:
        del sys.modules[name]


def stand_in(monkeypatch, name, **functions):
    monkeypatch.setitem(sys.modules, name, SimpleNamespace(**functions))


def draw(*shape):
    return torch.randn(shape, dtype=torch.bfloat16)


def test_the_winner_gets_only_what_was_measured(command, api, tmp_path, imported, monkeypatch):
    load_rmsnorm(tmp_path / "contracts")
    report = command("vendor", "--best", "rmsnorm", tmp_path / "best", "--mode=device", *api)
    assert {"flashinfer-python==1.0", "liger-kernel==1.0"} < set(report["requirements"])
    winner = SimpleNamespace(run=lambda x, weight, eps: "flashinfer")
    monkeypatch.setitem(sys.modules, "best.kernels.rmsnorm_flashinfer", winner)
    package, x, weight = imported(), draw(1, 4096), draw(4096)
    assert package.rmsnorm(x, weight, 1e-5) == package.rmsnorm(x, weight, 1e-5) == "flashinfer"
    strided = draw(1, 8192)[:, ::2]
    for pair in [(draw(2, 4096), weight), (x.half(), weight.half()), (strided, weight)]:
        expected = torch.nn.functional.rms_norm(pair[0], [4096], pair[1], 1e-5)
        assert torch.equal(package.rmsnorm(*pair, 1e-5), expected)
    package._winners.RMSNORM.known.clear()
    assert imported(gpu="Another G2").rmsnorm(x, weight, 1e-5).shape == x.shape
    with pytest.raises(ValueError, match=r"x must be \[tokens, hidden\], not \[1, 1, 4096\]"):
        package.rmsnorm(x[None], weight, 1e-5)


def test_a_package_is_verified_and_replaced_but_no_edit_is_lost(command, failure, api, tmp_path):
    load_rmsnorm(tmp_path / "contracts")
    folder = tmp_path / "best"
    arguments = ("vendor", "--best", "rmsnorm", folder, "--mode=device", *api)
    command(*arguments)
    assert {file["state"] for file in command(*arguments)["files"]} == {"unchanged"}
    assert "flashinfer-python (Apache-2.0)" in (folder / "dispatch.NOTICE.txt").read_text()

    Implementation.objects.filter(slug="rmsnorm-flashinfer").update(license_concluded="")
    report = command(*arguments)
    assert {"path": "kernels/rmsnorm_flashinfer.py", "state": "removed"} in report["files"]
    assert "rmsnorm-flashinfer is left out. Its licence" in report["notes"][0]
    assert command("vendor", "--verify", folder)["intact"]

    (folder / "_winners.py").write_text("# Mine\n")
    assert "_winners.py is edited" in failure("vendor", "--verify", folder)
    assert "nothing was written" in failure(*arguments)
    assert (folder / "_winners.py").read_text() == "# Mine\n"
    (folder / "dispatch.kernelproof.json").unlink()
    assert "dispatch.kernelproof.json is missing" in failure("vendor", "--verify", folder)


def test_each_contracts_function_matches_its_reference(command, api, tmp_path, imported):
    for name in shipped_names():
        copy_contract(tmp_path / "contracts", name)
    load_contracts(tmp_path / "contracts")
    torch.manual_seed(0)
    for number, name in enumerate(shipped_names()):
        report = command("vendor", "--best", name, tmp_path / f"best{number}", *api)
        function = getattr(imported(f"best{number}"), *report["functions"])
        contract, reference = shipped_contract(name), {}
        exec(contract.reference, reference)
        arguments = arguments_of(contract)
        if "check" in reference:
            assert reference["check"](*arguments, output=function(*arguments)) is None
            continue
        expected = reference["reference"](*arguments)
        torch.testing.assert_close(
            function(*arguments), expected, rtol=0.05, atol=0.1, check_dtype=False
        )


@pytest.fixture
def of_model(command, api, tmp_path, imported):
    load_tiny_model(tmp_path / "contracts")
    (tmp_path / "config.json").write_text(json.dumps(TINY))
    plan = command(
        "model", tmp_path, "--gpu", GPU, "--context=32", "--vendor", tmp_path / "best", *api
    )
    return plan, imported()


def test_state_never_outlives_its_weights(command, api, tmp_path, imported, monkeypatch):
    contract = copy_contract(tmp_path / "contracts", "layernorm")
    case = contract.case({"tokens": 1, "hidden": 64})
    rows = [("flashinfer", 500), ("liger", 800), ("pytorch", 1000)]
    write_results(contract, [made_up(contract, name, case, time_ns) for name, time_ns in rows])
    load_contracts(tmp_path / "contracts")
    command("vendor", "--best", "layernorm", tmp_path / "best", *api)

    # FlashInfer wins with float32 copies of the weight and the bias.
    stand_in(monkeypatch, "flashinfer.norm", layernorm=lambda x, weight, bias, eps: weight)
    stand_in(monkeypatch, "best.kernels.layernorm_liger", run=lambda *_: "second")
    package, x, bias, weights = imported(), draw(1, 64), draw(64), [draw(64), draw(64)]
    assert package.layernorm(x, weights[0], bias, 1e-5) == "second"
    prepared = [package.prepare(package.layernorm, x, weight, bias, 1e-5) for weight in weights]
    for run, weight in zip(prepared, weights, strict=True):
        torch.testing.assert_close(run(x, weight, bias, 1e-5), weight.float())


def test_paged_attention_is_right_whenever_its_lengths_change(of_model):
    plan, package = of_model
    assert plan["total"]["complete"]
    assert {"tilegym==1.0", "nvidia-cuda-tileiras"} <= set(plan["package"]["requirements"])
    assert {"attention_prefill", "attention_decode"} < set(plan["package"]["functions"])

    # The measured adapter assumes the length that it was prepared for.
    q, k, v = draw(1, 4, 16), draw(2, 16, 2, 16), draw(2, 16, 2, 16)
    table, lengths = torch.tensor([[1, 0]]).int(), torch.tensor([32]).int()
    arguments, reference = (q, k, v, table, lengths), {}
    exec(shipped_contract("attention-decode").reference, reference)
    run = package.prepare(package.attention_decode, *arguments)
    assert run.func.__module__ == "best.kernels.attention_decode_pytorch"
    for length in (32, 5):
        lengths.fill_(length)
        expected = reference["reference"](*arguments).bfloat16()
        v[0] = v[0] if length == 32 else torch.nan
        for run in (
            package.attention_decode,
            package.prepare(package.attention_decode, *arguments),
        ):
            torch.testing.assert_close(run(*arguments), expected, rtol=0.02, atol=0.02)


def test_a_decoder_layer_from_the_package_matches_transformers(of_model, tmp_path):
    # Nothing is measured on the CPU itself, so every call goes to PyTorch.
    package = of_model[1]
    package._dispatch.device_name = lambda device: "cpu"
    for serving in (Serving("decode", batch=3, context=21), Serving("prefill", 2, context=9)):
        assert decoder_layer.Layers(package, TINY, serving, "cpu").error() < 0.02
    package._winners.ROPE.prepare = lambda *_: lambda q, k, *_: (q, k)
    unrotated = decoder_layer.Layers(package, TINY, Serving(context=21), "cpu")
    assert unrotated.error() > decoder_layer.MAX_ERROR

    # The step's 18 µs, less four calls outside its two layers.
    provenance = json.loads((tmp_path / "best/dispatch.kernelproof.json").read_bytes())
    assert decoder_layer.planned_us(provenance, TINY, Serving(context=32), GPU) == 7
    assert decoder_layer.planned_us(provenance, TINY, Serving(context=33), GPU) is None
