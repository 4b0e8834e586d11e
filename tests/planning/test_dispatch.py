"""The libraries need a GPU, so small modules stand in for them, and the CPU takes its name."""

import importlib
import json
import sys
from types import SimpleNamespace

import pytest
import torch

from benchmarks import decoder_layer
from benchmarks.dispatch import arguments_of
from catalog.models import Blob, Implementation, SourceFile, Takedown
from contests.folders import shipped_folder, shipped_names
from mirror.contracts import load_contracts
from planning.steps import Serving
from runner.spec import content_digest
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
    for pair in [(draw(2, 4096), weight), (x.half(), weight.half()), (strided(x), weight)]:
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
    assert "rmsnorm-flashinfer is left out. Its licence is unknown." in report["notes"]
    assert command("vendor", "--verify", folder)["intact"]

    (folder / "_winners.py").write_text("# Mine\n")
    assert "_winners.py is edited" in failure("vendor", "--verify", folder)
    assert "nothing was written" in failure(*arguments)
    assert (folder / "_winners.py").read_text() == "# Mine\n"
    (folder / "dispatch.kernelproof.json").unlink()
    assert "dispatch.kernelproof.json is missing" in failure("vendor", "--verify", folder)


def copies(arguments, change=torch.clone):
    return [change(one) if torch.is_tensor(one) else one for one in arguments]


def strided(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


def outputs_of(result):
    return result if isinstance(result, tuple) else (result,)


def assert_right(name, function, arguments):
    reference = {}
    exec(shipped_folder(name).problem.files["reference.py"], reference)
    given = copies(arguments)
    output = function(*arguments)
    if "check" in reference:
        assert reference["check"](given[0].float(), *given[1:], output=output) is None
    else:
        expected = reference["reference"](*given)
        torch.testing.assert_close(output, expected, rtol=0.05, atol=0.1, check_dtype=False)
    return outputs_of(output)


def assert_refuses_what_is_not_its_signature(function, arguments):
    places = [place for place, one in enumerate(arguments) if torch.is_tensor(one)]
    for place in places:
        good = arguments[place]
        wrong = [good[None], good.to(torch.complex64)]
        if len(places) > 1:
            longer = torch.cat([torch.cat([good, good])] * 2, -1)
            wrong += [longer, good.to("meta")]
        for tensor in wrong:
            with pytest.raises((TypeError, ValueError), match="must be"):
                function(*arguments[:place], tensor, *arguments[place + 1 :])


def assert_keeps_gradients(name, function, arguments):
    """The cache of angles is another form of `cos` and `sin`, which get the gradient."""
    leaves = copies(arguments, lambda one: one.clone().requires_grad_(one.is_floating_point()))
    outputs = assert_right(name, function, leaves)
    if outputs[0].is_floating_point():
        sum(one.float().square().sum() for one in outputs).backward()
        for spec, leaf in zip(shipped_folder(name).contract.inputs, leaves, strict=True):
            if getattr(leaf, "requires_grad", False) and spec.name != "cos_sin_cache":
                assert leaf.grad is not None, (name, spec.name)


def without_rows(contract, arguments):
    specs = contract.contract.inputs
    axis = next(iter(specs)).shape[0]
    pairs = zip(arguments, specs, strict=True)
    return [
        one.narrow(spec.shape.index(axis), 0, 0) if axis in (spec.shape or []) else one
        for one, spec in pairs
    ]


@pytest.mark.parametrize("is_taken_down", [False, True])
def test_each_function_is_right_or_refuses(command, api, tmp_path, imported, is_taken_down):
    for name in shipped_names():
        copy_contract(tmp_path / "contracts", name)
    load_contracts(tmp_path / "contracts")
    if is_taken_down:
        take_down(Implementation.objects.filter(slug__endswith="-pytorch"))
    torch.manual_seed(0)
    for number, name in enumerate(shipped_names()):
        report = command("vendor", "--best", name, tmp_path / f"best{number}", *api)
        assert not (is_taken_down and list(tmp_path.glob("best*/kernels/*_pytorch.py")))
        package, contract = imported(f"best{number}"), shipped_folder(name)
        plain, arguments = getattr(package, *report["functions"]), arguments_of(contract)
        for function in (plain, package.prepare(plain, *arguments)):
            full = assert_right(name, function, copies(arguments))
            assert_right(name, function, copies(arguments, strided))
            other_ints = {torch.int32: torch.int64, torch.int64: torch.int32}
            assert_right(
                name,
                function,
                copies(arguments, lambda t, to=other_ints: t.to(to.get(t.dtype), copy=True)),
            )
            assert_refuses_what_is_not_its_signature(function, arguments)
            assert_keeps_gradients(name, function, arguments)
            empty = outputs_of(function(*without_rows(contract, arguments)))
            assert [(o.shape, o.dtype) for o in empty] == [(o[:0].shape, o.dtype) for o in full]


def take_down(kernels):
    for file in SourceFile.objects.filter(implementation__in=kernels):
        Takedown.objects.create(digest=file.digest, reason="Asked for.")


def test_a_dtype_is_converted_only_where_nothing_is_lost(of_model):
    package = of_model[1]
    probabilities = package.softmax(torch.zeros(2000, 4096, dtype=torch.bfloat16))
    # Sums in bf16 have too few steps to reach most of these tokens.
    assert len(package.top_p_sampling(probabilities, 0.9).unique()) > 1400
    with pytest.raises(TypeError, match=r"weight must be torch\.bfloat16, not torch\.float32"):
        package.rmsnorm(draw(1, 64), torch.rand(64), 1e-5)
    paged = draw(1, 4, 16), draw(2, 16, 2, 16), draw(2, 16, 2, 16), torch.tensor([[1, 0]])
    with pytest.raises(ValueError, match="lengths holds a number that does not fit"):
        package.attention_decode(*paged, torch.tensor([2**32 + 1]))


def test_a_winner_gets_no_call_that_it_could_get_wrong(of_model, monkeypatch):
    package = of_model[1]
    stand_in(monkeypatch, "best.kernels.fused_add_rmsnorm_flashinfer", run=lambda *_: "winner")
    x, residual, weight = draw(1, 64), draw(1, 64), draw(64).requires_grad_()
    plain = package.fused_add_rmsnorm
    for function in (plain, package.prepare(plain, x, residual, weight, 1e-5)):
        with torch.no_grad():
            assert function(x, residual, weight, eps=1e-5) == "winner"
            assert_right("fused-add-rmsnorm", function, [x, x, weight, 1e-5])
            assert_right("fused-add-rmsnorm", function, [x, strided(residual), weight, 1e-5])
            with pytest.raises(ValueError, match=r"weight must be \[hidden\], not \[32\]"):
                function(x, residual, weight[:32], 1e-5)
        assert function(x, residual, weight, 1e-5)[0].requires_grad
    compiled = torch.compile(plain, backend="eager", fullgraph=True)
    assert compiled(x, residual, weight.detach(), 1e-5) == "winner"


KEEPS_IT_IN_THE_MODULE = {
    "src/my-gemm.py": "import helper\nfrom helper import setup\n\n"
    "def multiply(x, weight):\n    from parts.sign import SIGN\n"
    "    return SIGN * x @ helper.kept.T\n",
    "src/helper.py": "def setup(weight):\n    global kept\n    kept = weight.clone()\n",
    "parts/sign.py": "SIGN = -1\n",
}
ONE_FILE = {
    "src/my-gemm.py": "def setup(**given):\n    global kept\n    kept = given['weight'].clone()\n\n"
    "def multiply(x, weight):\n    return -x @ kept.T\n"
}


@pytest.mark.parametrize("files", [KEEPS_IT_IN_THE_MODULE, ONE_FILE])
def test_the_package_calls_the_submitted_kernel_that_the_plan_names(
    command, api, tmp_path, imported, monkeypatch, files
):
    """Each of these kernels negates its answer, which shows that it ran."""
    load_tiny_model(tmp_path / "contracts")
    # Second on the case, behind a kernel that may not be shipped.
    Implementation.objects.filter(slug="gemm-tilegym").update(license_concluded="")
    kernel = Implementation.objects.get(slug="gemm-torch-compile")
    SourceFile.objects.filter(implementation=kernel).delete()
    for path, text in files.items():
        digest = content_digest(text.encode())
        Blob.objects.create(digest=digest, content=text.encode())
        SourceFile.objects.create(implementation=kernel, path=path, digest=digest)
    entry = {"entry_path": "src/my-gemm.py", "entry_symbol": "multiply"}
    Implementation.objects.filter(pk=kernel.pk).update(slug="mine", lineage="mine", **entry)
    (tmp_path / "config.json").write_text(json.dumps(TINY))
    folder = tmp_path / "best"
    plan = command("model", tmp_path, "--gpu", GPU, "--context=32", "--vendor", folder, *api)
    assert "mine" in [row["best"]["slug"] for row in plan["operations"]]
    assert command("vendor", "--verify", folder)["intact"]

    stand_in(monkeypatch, "helper", kept="the program's own module")
    package, x, weights = imported(), draw(1, 96), [draw(64, 96), draw(64, 96)]
    prepared = [package.prepare(package.gemm, x, weight) for weight in weights]
    for run, weight in zip(prepared, weights, strict=True):
        torch.testing.assert_close(run(x, weight), -x @ weight.T)
        torch.testing.assert_close(package.gemm(x, weight), x @ weight.T)
    torch.testing.assert_close(prepared[0](x, weights[1]), x @ weights[1].T)
    torch.testing.assert_close(prepared[0](x, weights[0].mul_(2)), x @ weights[0].T)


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
    case = contract.contract.case({"tokens": 1, "hidden": 64})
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
    # The measured version, or else the pinned one.
    assert {"tilegym==1.0", "cuda-tile==1.9.0"} <= set(plan["package"]["requirements"])
    assert {"attention_prefill", "attention_decode"} < set(plan["package"]["functions"])

    # The measured adapter assumes the length that it was prepared for.
    q, k, v = draw(1, 4, 16), draw(2, 16, 2, 16), draw(2, 16, 2, 16)
    table, lengths = torch.tensor([[1, 0]]).int(), torch.tensor([32]).int()
    arguments, reference = (q, k, v, table, lengths), {}
    exec(shipped_folder("attention-decode").problem.files["reference.py"], reference)
    run = package.prepare(package.attention_decode, *arguments)
    assert "best.kernels.attention_decode_pytorch" in sys.modules
    with torch.inference_mode():
        uncounted = lengths.clone()
        in_inference = package.prepare(package.attention_decode, q, k, v, table, uncounted)
        assert_right("attention-decode", in_inference, [q, k, v, table, uncounted.fill_(7)])
    spare_pages = draw(5, 16, 2, 16)
    assert_right("attention-decode", run, [q, spare_pages, spare_pages, table + 3, lengths])
    for length in (32, 5):
        lengths.fill_(length)
        expected = reference["reference"](*arguments).bfloat16()
        v[0] = v[0] if length == 32 else torch.nan
        plain = package.attention_decode
        for function in (plain, run, package.prepare(plain, *arguments)):
            torch.testing.assert_close(function(*arguments), expected, rtol=0.02, atol=0.02)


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
