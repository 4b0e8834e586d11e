"""The libraries need a GPU, so small modules stand in for them, and the CPU takes its name."""

import json
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from benchmarks.dispatch import arguments_of
from catalog.models import Blob, Implementation, SourceFile, Takedown
from contests.folders import read_folder, shipped_folder, shipped_names
from contests.saved import save_results
from mirror.contracts import load_contracts
from runner.spec import content_digest
from tests.helpers.contracts import (
    GPU,
    LARGE,
    SMALL,
    copy_contract,
    load_rmsnorm,
    made_up,
    made_up_edges,
    write_results,
)
from tests.helpers.model_plans import TINY, load_tiny_model
from tests.helpers.packages import import_package, package_folder  # noqa: F401

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.slow,
    # The next kernel's right answer would hide a kernel that the package called wrongly.
    pytest.mark.filterwarnings("error:.*The next best kernel is used"),
]


@pytest.fixture
def api(live_server):
    return ("--api", f"{live_server.url}/api/v1")


def stand_in(monkeypatch, name, **functions):
    monkeypatch.setitem(sys.modules, name, SimpleNamespace(**functions))


def draw(*shape):
    return torch.randn(shape, dtype=torch.bfloat16)


def marking(monkeypatch, folder, *adapters):
    """Each stand-in fills its answer with its place among the `adapters`, from 1."""
    for number, adapter in enumerate(adapters, 1):
        module = f"{folder.name}.kernels.rmsnorm_{adapter}"
        stand_in(monkeypatch, module, run=lambda x, weight, eps, n=number: x.new_full(x.shape, n))


def taker(package, x, weight, adapters=("flashinfer", "liger")):
    y = package.rmsnorm(x, weight, 1e-5)
    assert y.shape == x.shape
    if torch.allclose(y, torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-5)):
        return "pytorch"
    return adapters[int(y.flatten()[0]) - 1]


@pytest.fixture
def of_rmsnorm(command, api, tmp_path, folder, monkeypatch):
    """FlashInfer wins the small case and Liger the large one. Only Liger takes slices of rows."""
    contract = copy_contract(tmp_path / "contracts")
    times_ns = {"flashinfer": (2000, 60_000), "liger": (4000, 45_000), "pytorch": (6000, 90_000)}
    results = [
        made_up(contract, adapter, case, time_ns)
        for adapter, times in times_ns.items()
        for case, time_ns in zip((SMALL, LARGE), times, strict=True)
    ]
    limits = {"flashinfer": {"strided_rows": "wrong", "over_2_31_elements": "not_tried"}}
    limits["liger"] = {"transposed": "refused"}
    limits["flashinfer"]["transposed"] = "crashed"
    write_results(contract, results + [made_up_edges(contract, a, limits.get(a)) for a in times_ns])
    assert load_contracts(tmp_path / "contracts").skips == []
    report = command("vendor", "--best", "rmsnorm", folder, *api)
    assert {"flashinfer-python==1.0", "liger-kernel==1.0"} < set(report["requirements"])
    return import_package(folder)


def test_a_package_may_not_hide_a_module_that_programs_need(of_rmsnorm, failure, api, tmp_path):
    for name in ("torch", "flashinfer", "json"):
        assert "would hide the real" in failure(
            "vendor", "--best", "rmsnorm", tmp_path / name, *api
        )
        assert not (tmp_path / name).exists()


def test_a_call_takes_the_nearest_winner_that_is_proven_on_it(of_rmsnorm, monkeypatch, folder):
    marking(monkeypatch, folder, "flashinfer", "liger")
    package, weight = of_rmsnorm, draw(4096)
    for shape in [(1,), (63,), (), (2, 3)]:
        assert taker(package, draw(*shape, 4096), weight) == "flashinfer"
    assert taker(package, draw(2, 101, 4096), weight) == "liger"
    wide = draw(2, 3, 4104)
    assert taker(package, wide[..., 8:], weight) == "liger"
    assert package.report()[-1]["why"].endswith("rmsnorm-flashinfer is not proven on strided_rows.")
    assert package.report()[-1]["kernel"] == "rmsnorm-liger"
    others = [wide[..., 1:-7], draw(4096, 3).T, draw(4096).expand(3, -1), strided(draw(3, 4096))]
    # One row is contiguous wherever it starts.
    assert taker(package, wide[0, :1, 8:], weight) == "flashinfer"
    for x in (*others, wide[0, :1, 1:-7], draw(3, 4096).requires_grad_()):
        assert taker(package, x, weight) == "pytorch"
    assert taker(package, draw(3, 4096).half(), weight.half()) == "pytorch"
    assert taker(package, draw(3, 64), draw(64)) == "pytorch"
    assert package.report()[-1]["why"] == "Nothing was measured at hidden=64, dtype=bf16."
    # No memory holds these.
    huge = torch.empty(2**20, 4096, dtype=torch.bfloat16, device="meta")
    package._winners.RMSNORM.rows["device"].pop()
    package.rmsnorm(huge, weight.to("meta"), 1e-5)
    assert "flashinfer is not proven on over_2_31_elements" in package.report()[-1]["why"]


def test_a_gradient_goes_only_to_a_kernel_that_is_proven_on_it(
    of_rmsnorm, command, api, tmp_path, folder, monkeypatch
):
    training = read_folder(tmp_path / "contracts/rmsnorm").in_pass("training")
    trained = [made_up(training, "liger", LARGE, 99_000), made_up_edges(training, "liger")]
    save_results(tmp_path / "contracts/rmsnorm", trained)
    assert load_contracts(tmp_path / "contracts").skips == []
    second = folder.with_name(f"{folder.name}_second")
    command("vendor", "--best", "rmsnorm", second, *api)
    stand_in(monkeypatch, f"{second.name}.kernels.rmsnorm_liger", run=lambda x, *_: x * 0 + 2)
    package, weight = import_package(second), draw(4096).requires_grad_()
    assert taker(package, draw(3, 4096), weight) == "liger"
    assert "flashinfer is not proven on the gradient of weight" in package.report()[-1]["why"]
    assert taker(package, draw(3, 4104)[:, 8:], weight) == "pytorch"


def test_a_missing_library_or_another_gpu_warns_once(of_rmsnorm, folder, monkeypatch):
    marking(monkeypatch, folder, "flashinfer", "liger")
    monkeypatch.delitem(sys.modules, f"{folder.name}.kernels.rmsnorm_flashinfer")
    weight = draw(4096)
    with pytest.warns(RuntimeWarning, match="flashinfer cannot be imported") as caught:
        assert {taker(of_rmsnorm, draw(rows, 4096), weight) for rows in (1, 2, 3)} == {"liger"}
    assert len(caught) == 1
    elsewhere = import_package(folder, gpu="Another G2")
    with pytest.warns(RuntimeWarning, match=f"measured on {GPU}, not on Another G2") as caught:
        assert {taker(elsewhere, draw(rows, 4096), weight) for rows in (4, 5)} == {"pytorch"}
    assert len(caught) == 1


def test_one_compiled_graph_serves_all_sizes(of_rmsnorm, monkeypatch, folder):
    marking(monkeypatch, folder, "flashinfer", "liger")

    class Norm(torch.nn.Module):
        def forward(self, x, weight):
            return of_rmsnorm.rmsnorm(x, weight, 1e-5) * 2

    graphs, weight = [], draw(4096)
    backend = lambda graph, inputs: graphs.append(graph) or graph  # noqa: E731
    compiled = torch.compile(Norm(), backend=backend, fullgraph=True, dynamic=True)
    rows = {"x": {1: torch.export.Dim("rows")}, "weight": None}
    exported = torch.export.export(Norm(), (draw(2, 5, 4096), weight), dynamic_shapes=rows).module()
    for function in (compiled, exported):
        answers = [function(draw(2, count, 4096), weight).unique().item() for count in (3, 7, 200)]
        assert answers == [2, 2, 4]
    assert len(graphs) == 1


def test_a_compiled_kernel_is_ready_before_a_graphs_second_call(command, api, tmp_path, folder):
    """`reduce-overhead` captures that call, and a compile would spoil the capture."""
    contract = copy_contract(tmp_path / "contracts")
    write_results(contract, [made_up(contract, "torch-compile", SMALL, 1000)])
    load_contracts(tmp_path / "contracts")
    command("vendor", "--best", "rmsnorm", folder, *api)
    package, inputs = import_package(folder), (draw(1, 4096), draw(4096), 1e-5)
    compiled = torch.compile(package.rmsnorm, backend="aot_eager", fullgraph=True)
    with torch.no_grad():
        compiled(*inputs)
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_right("rmsnorm", compiled, inputs)


def test_a_compiled_kernel_leaves_pytorchs_settings_alone(command, api, tmp_path, folder):
    contract = copy_contract(tmp_path / "contracts")
    write_results(contract, [made_up(contract, "torch-compile", SMALL, 1000)])
    load_contracts(tmp_path / "contracts")
    command("vendor", "--best", "rmsnorm", folder, *api)
    with torch._dynamo.config.patch(recompile_limit=5), torch.compiler.set_stance("force_eager"):
        package = import_package(folder)
        for rows in (1, 2):
            assert taker(package, draw(rows, 4096), draw(4096)) == "pytorch"
        assert torch._dynamo.config.recompile_limit == 5
    assert {call["kernel"] for call in package.report()} == {"rmsnorm-torch-compile"}


def test_a_package_is_verified_and_replaced_but_no_edit_is_lost(
    command, failure, api, tmp_path, folder
):
    load_rmsnorm(tmp_path / "contracts")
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


def assert_right(name, function, arguments, **options):
    reference = {}
    exec(shipped_folder(name).problem.files["reference.py"], reference)
    given = copies(arguments)
    output = function(*arguments, **options)
    if "check" in reference:
        names = [one.name for one in shipped_folder(name).contract.inputs]
        named = dict(zip(names, given, strict=False)) | options
        assert reference["check"](**named, output=output) is None
    else:
        expected = outputs_of(reference["reference"](*given, **options))
        for got, wanted in zip(outputs_of(output), expected, strict=True):
            torch.testing.assert_close(got.float(), wanted.float(), rtol=0.05, atol=0.1)
    return outputs_of(output)


def assert_refuses_what_is_not_its_signature(function, arguments):
    places = [place for place, one in enumerate(arguments) if torch.is_tensor(one)]
    for place in places:
        good = arguments[place]
        wrong = [good[None, None] if place else good.flatten()[0], good.to(torch.complex64)]
        if len(places) > 1:
            longer = torch.cat([torch.cat([good, good])] * 2, -1)
            wrong += [longer, good.to("meta")]
        for tensor in wrong:
            with pytest.raises((TypeError, ValueError), match="must be"):
                function(*arguments[:place], tensor, *arguments[place + 1 :])


def assert_keeps_gradients(name, function, arguments):
    """The cache of angles is another form of `cos` and `sin`, which get the gradient.

    A router's bias only chooses the experts.
    """
    leaves = copies(arguments, lambda one: one.clone().requires_grad_(one.is_floating_point()))
    # A cache is written in place, which autograd allows to no leaf.
    outputs = assert_right(name, function, copies(leaves) if name == "kv-cache-write" else leaves)
    if outputs[0].is_floating_point():
        sum(one.float().square().sum() for one in outputs).backward()
        for spec, leaf in zip(shipped_folder(name).contract.inputs, leaves, strict=False):
            is_unused = spec.name == "cos_sin_cache" or (name, spec.name) == ("moe-routing", "bias")
            if getattr(leaf, "requires_grad", False) and not is_unused:
                assert leaf.grad is not None, (name, spec.name)


def without_rows(contract, arguments):
    specs = contract.contract.inputs
    axis = next(iter(specs)).shape[0]
    pairs = zip(arguments, specs, strict=False)
    return [
        one.narrow(spec.shape.index(axis), 0, 0) if axis in (spec.shape or []) else one
        for one, spec in pairs
    ]


@pytest.mark.parametrize("is_taken_down", [False, True])
def test_each_function_is_right_or_refuses(command, api, tmp_path, folder, is_taken_down):
    for name in shipped_names():
        copy_contract(tmp_path / "contracts", name)
    load_contracts(tmp_path / "contracts")
    if is_taken_down:
        take_down(Implementation.objects.filter(slug__endswith="-pytorch"))
    torch.manual_seed(0)
    for number, name in enumerate(shipped_names()):
        own = folder.with_name(f"{folder.name}_{number}")
        report = command("vendor", "--best", name, own, *api)
        assert not (is_taken_down and list(own.glob("kernels/*_pytorch.py")))
        package, contract = import_package(own), shipped_folder(name)
        plain, arguments = (
            getattr(package, *report["functions"]),
            [*arguments_of(contract).values()],
        )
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
            assert [(o.dim(), o.dtype) for o in empty] == [(o.dim(), o.dtype) for o in full]
            rows = contract.contract.inputs[0].shape[0]
            assert rows not in contract.contract.outputs[0].shape or not len(empty[0])
        conditional = [one.name for one in contract.contract.inputs if one.when]
        for test in range(1, len(contract.problem.tests)):
            inputs = arguments_of(contract, test)
            options = {one: inputs.pop(one) for one in conditional if one in inputs}
            if (
                not is_taken_down
                and max(getattr(one, "nbytes", 0) for one in inputs.values()) < 4e6
            ):
                assert_right(name, plain, [*inputs.values()], **options)
        torch.compiler.reset()
        compiled = torch.compile(plain, backend="aot_eager", fullgraph=True, dynamic=True)
        if not is_taken_down:
            assert_right(name, compiled, copies(arguments))
            assert_keeps_gradients(name, compiled, arguments)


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


def test_an_option_is_never_ignored_and_a_cache_is_written_or_refused(of_model):
    package = of_model[1]
    q = draw(1, 8, 4, 16)
    for function, arguments, option in (
        (package.top_p_sampling, (torch.full((2, 8), 1 / 8), 1.0), {"top_k": torch.ones(2)}),
        (package.attention_prefill, (q, q, q), {"mask": torch.eye(8).bool()}),
        (package.attention_prefill, (q, q, q), {"window": torch.tensor(2)}),
    ):
        with pytest.raises(TypeError, match="one plain value for the whole call"):
            function(*arguments, **option)
    assert "One of 'causal', 'none'." in package.attention_prefill.__doc__
    assert "float8_e4m3fn if cache == 'fp8'" in package.kv_cache_write.__doc__

    torch.compiler.reset()
    compiled = torch.compile(package.kv_cache_write, fullgraph=True, backend="aot_eager")
    for write in (package.kv_cache_write, compiled):
        k, slots = draw(1, 2, 16).requires_grad_(), torch.tensor([5])
        caches = [torch.zeros(2, 4, 2, 16).bfloat16() for _ in "kv"]
        write(k * 2, k * 3, *caches, slots)
        assert torch.equal(caches[1][1, 1], k[0] * 3)
        caches[0].sum().backward()
        assert k.grad.eq(2).all()
    with pytest.raises(TypeError, match="k_cache is written in place"):
        package.kv_cache_write(k.float(), k.float(), *caches, slots)


def test_compiled_draws_are_neither_merged_nor_repeated(of_model):
    def loss_of(weights):
        tokens = sample(torch.full((200, 64), 1 / 64), 1.0)
        return (weights * tokens).sin().sum(), tokens

    def two_draws(weights):
        return checkpoint(loss_of, weights, use_reentrant=False), loss_of(weights)[1]

    sample, weights = of_model[1].top_p_sampling, torch.zeros(200, requires_grad=True)
    torch.compiler.reset()
    (loss, first), second = torch.compile(two_draws, fullgraph=True, backend="aot_eager")(weights)
    loss.backward()
    assert torch.equal(weights.grad, first.float()) and not torch.equal(first, second)


def test_a_winner_gets_no_call_that_it_could_get_wrong(of_model, monkeypatch, folder):
    package = of_model[1]
    stand_in(
        monkeypatch, f"{folder.name}.kernels.fused_add_rmsnorm_flashinfer", run=lambda *_: "winner"
    )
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


def test_inputs_of_one_shape_must_share_their_strides(command, api, tmp_path, folder, monkeypatch):
    contract = copy_contract(tmp_path / "contracts", "fused-add-rmsnorm")
    result = made_up(contract, "flashinfer", contract.contract.case({"tokens": 3, "hidden": 64}), 9)
    write_results(contract, [result, made_up_edges(contract, "flashinfer")])
    load_contracts(tmp_path / "contracts")
    command("vendor", "--best", "fused-add-rmsnorm", folder, *api)
    stand_in(
        monkeypatch, f"{folder.name}.kernels.fused_add_rmsnorm_flashinfer", run=lambda *_: "winner"
    )
    function, x, rest = (
        import_package(folder).fused_add_rmsnorm,
        draw(3, 128)[:, :64],
        (draw(64), 1e-5),
    )
    assert function(x, draw(3, 128)[:, 64:], *rest) == "winner"
    for residual in (draw(3, 64), draw(3, 192)[:, :64], draw(64, 3).T):
        assert_right("fused-add-rmsnorm", function, [x, residual, *rest])


def test_a_layout_is_proven_only_with_the_default_choices(
    command, api, tmp_path, folder, monkeypatch
):
    """vLLM has a kernel for each kind of scales, and the edge cases reach only one."""
    contract = copy_contract(tmp_path / "contracts", "quantize-fp8")
    sizes = {"tokens": 3, "hidden": 128}
    cases = [contract.contract.case(sizes | {"scales": one}) for one in ("token", "block")]
    results = [made_up(contract, "vllm", contract.contract.without_defaults(c), 9) for c in cases]
    write_results(contract, [*results, made_up_edges(contract, "vllm")])
    load_contracts(tmp_path / "contracts")
    command("vendor", "--best", "quantize-fp8", folder, *api)
    stand_in(monkeypatch, f"{folder.name}.kernels.quantize_fp8_vllm", run=lambda *_, **__: "winner")
    function, x = import_package(folder).quantize_fp8, draw(3, 256)[:, :128]
    assert function(x) == function(x.contiguous(), scales="block") == "winner"
    assert_right("quantize-fp8", function, [x], scales="block")


def test_the_report_says_that_an_option_needs_prepare(command, api, tmp_path, folder):
    """vLLM's `setup` converts the sinks, so a plain call with them cannot take it."""
    contract = copy_contract(tmp_path / "contracts", "attention-prefill")
    sizes = {"batch": 1, "tokens": 8, "q_heads": 4, "kv_heads": 2, "head_dim": 64}
    note = "attention_prefill has winners that run only through `prepare`."
    for sinks in ("none", "learned"):
        case = contract.contract.without_defaults(contract.contract.case(sizes | {"sinks": sinks}))
        write_results(contract, [made_up(contract, "vllm", case, 1000)])
        load_contracts(tmp_path / "contracts")
        report = command("vendor", "--best", "attention-prefill", folder, *api)
        assert (note in report["notes"]) == (sinks == "learned")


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
    command, api, tmp_path, folder, monkeypatch, files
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
    plan = command("model", tmp_path, "--gpu", GPU, "--context=32", "--vendor", folder, *api)
    assert "mine" in [row["best"]["slug"] for row in plan["operations"]]
    assert command("vendor", "--verify", folder)["intact"]

    stand_in(monkeypatch, "helper", kept="the program's own module")
    package, x, weights = import_package(folder), draw(1, 96), [draw(64, 96), draw(64, 96)]
    prepared = [package.prepare(package.gemm, x, weight) for weight in weights]
    for run, weight in zip(prepared, weights, strict=True):
        torch.testing.assert_close(run(x, weight), -x @ weight.T)
        torch.testing.assert_close(package.gemm(x, weight), x @ weight.T)
    torch.testing.assert_close(prepared[0](x, weights[1]), x @ weights[1].T)
    torch.testing.assert_close(prepared[0](x, weights[0].mul_(2)), x @ weights[0].T)


@pytest.fixture
def of_model(command, api, tmp_path, folder):
    load_tiny_model(tmp_path / "contracts")
    (tmp_path / "config.json").write_text(json.dumps(TINY))
    plan = command("model", tmp_path, "--gpu", GPU, "--context=32", "--vendor", folder, *api)
    return plan, import_package(folder)


def test_state_never_outlives_its_weights(command, api, tmp_path, folder, monkeypatch):
    contract = copy_contract(tmp_path / "contracts", "layernorm")
    case = contract.contract.case({"tokens": 1, "hidden": 64})
    rows = [("flashinfer", 500), ("liger", 800), ("pytorch", 1000)]
    write_results(contract, [made_up(contract, name, case, time_ns) for name, time_ns in rows])
    load_contracts(tmp_path / "contracts")
    command("vendor", "--best", "layernorm", folder, *api)

    # FlashInfer wins with float32 copies of the weight and the bias.
    stand_in(monkeypatch, "flashinfer.norm", layernorm=lambda x, weight, bias, eps: weight)
    stand_in(monkeypatch, f"{folder.name}.kernels.layernorm_liger", run=lambda *_: "second")
    package, x, bias, weights = import_package(folder), draw(1, 64), draw(64), [draw(64), draw(64)]
    assert package.layernorm(x, weights[0], bias, 1e-5) == "second"
    prepared = [package.prepare(package.layernorm, x, weight, bias, 1e-5) for weight in weights]
    for run, weight in zip(prepared, weights, strict=True):
        torch.testing.assert_close(run(x, weight, bias, 1e-5), weight.float())


def test_paged_attention_is_right_whenever_its_lengths_change(of_model, folder):
    plan, package = of_model
    assert plan["total"]["complete"]
    assert {"attention_prefill", "attention_decode"} < set(plan["package"]["functions"])

    # The measured adapter assumes the length that it was prepared for.
    q, k, v = draw(1, 4, 16), draw(2, 16, 2, 16), draw(2, 16, 2, 16)
    table, lengths = torch.tensor([[1, 0]]).int(), torch.tensor([32]).int()
    arguments, reference = (q, k, v, table, lengths), {}
    exec(shipped_folder("attention-decode").problem.files["reference.py"], reference)
    run = package.prepare(package.attention_decode, *arguments)
    assert f"{folder.name}.kernels.attention_decode_pytorch" in sys.modules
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


def test_growing_lengths_take_the_winner_of_the_nearest_case(command, api, tmp_path, folder):
    """The cache and the table have room to spare, and the case was measured at another size."""
    contract = copy_contract(tmp_path / "contracts", "mla-decode")
    sizes = {"batch": 64, "context": 2048, "q_heads": 4, "latent_dim": 512, "rope_dim": 64}
    case = contract.contract.without_defaults(contract.contract.case(sizes))
    write_results(contract, [made_up(contract, "pytorch", case, 1000)])
    load_contracts(tmp_path / "contracts")
    command("vendor", "--best", "mla-decode", folder, *api)
    package, lengths = import_package(folder), torch.tensor([1, 70, 9]).int()
    arguments = [draw(3, 4, 576), draw(20, 64, 576), torch.arange(15).int().view(3, 5), lengths]
    for _ in range(3):
        assert_right("mla-decode", package.mla_decode, [*arguments, 0.04, 512])
        lengths += 40
    assert [(c["kernel"], c["is_fallback"]) for c in package.report()] == [
        ("mla-decode-pytorch", False)
    ]


def test_compiled_calls_write_only_to_caches(of_model):
    def step(qkv, positions, angles, table, caches):
        q, k, v = qkv.unflatten(-1, (-1, 16)).split([4, 2, 2], -2)
        q, k = package.rope(q, k, positions, angles, angles, table)
        package.kv_cache_write(k, v, caches[0], caches[1], positions)
        return q

    package, positions = of_model[1], torch.arange(6).view(2, 3)
    angles = draw(2, 3, 8).repeat(1, 1, 2)
    inputs = [draw(2, 3, 128), positions, angles, torch.randn(9, 16), draw(2, 5, 4, 2, 16)]
    plain, compiled = copies(inputs), copies(inputs)
    q = torch.compile(step, fullgraph=True, dynamic=True)(*compiled)
    torch.testing.assert_close((q, compiled), (step(*plain), [*inputs[:-1], plain[-1]]))
    assert not torch.equal(plain[-1], inputs[-1])


def test_a_library_is_taken_only_if_it_saves_enough_and_installs(
    of_model, command, api, tmp_path, folder
):
    report = of_model[0]["package"]
    assert [(one["name"], one["taken"], one["reason"]) for one in report["libraries"]] == [
        ("flashinfer", True, "It saves 12.7% of the step."),
        (
            "tilegym",
            False,
            "It would save 2.9% of the step. Installing it downgrades transformers.",
        ),
        ("liger", False, "It would save 0.0% of the step, which is under 1%."),
    ]
    assert not [one for one in report["requirements"] if one.startswith(("liger", "tilegym"))]
    flags = ("--gpu", GPU, "--context=32", "--vendor", folder, "--library=tilegym")
    requirements = command("model", tmp_path, *flags, *api)["package"]["requirements"]
    # The measured version, or else the pinned one.
    assert {"tilegym==1.0", "cuda-tile==1.9.0"} <= set(requirements)
