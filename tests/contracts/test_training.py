"""The training pass: tolerances pass PyTorch, wrong gradients fail, and no backward is no fault."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from contests.folders import read_folder, shipped_folder, shipped_names
from runner.edge_cases.listing import FOR_TRAINING
from runner.errors import InputError
from runner.formats.training import TrainingReference
from runner.result import Verdict
from tests.contracts.training_kernels import FAULTY_NORMS, norm
from tests.helpers.contracts import copy_contract
from tests.helpers.edge_trials import module_of
from tests.helpers.training import edge_faults, in_training, timed_call_fault

NAMES = [name for name in shipped_names() if shipped_folder(name).contract.training]


def pytorch(contract):
    """The last, since on the CPU `F.layer_norm` adds up its weight's gradient in 16 bits."""
    *_, entrant = (one for one in in_training(contract).entrants if one.adapter.runs_on_cpu)
    return module_of(entrant.kernel.files["adapter.py"])


def last_test(contract):
    return in_training(contract).problem.tests[-1].args


@pytest.mark.parametrize("contract", NAMES)
def test_pytorch_has_right_gradients_on_the_tests_and_the_required_edge_cases(contract):
    folder = in_training(contract)
    for dtype in folder.contract.dtypes:
        for test in folder.problem.tests:
            case = test.args | {"dtype": dtype}
            assert timed_call_fault(contract, pytorch(contract), case) is None, case
    assert edge_faults(contract, pytorch(contract), "bf16") == {}


@pytest.mark.parametrize(
    ("contract", "constant", "limit"),
    [
        ("attention-prefill", "MAX_SCORES", 100_000),
        ("linear-cross-entropy", "MAX_LOGITS", 100_000),
    ],
)
def test_a_lean_reference_gives_the_same_gradients_in_chunks(contract, constant, limit):
    problem = in_training(contract).problem
    forward, own = (module_of(problem.files[name]) for name in ("reference.py", "training.py"))
    reference = TrainingReference(problem.definition, forward, own)
    offered = last_test(contract) | {"dtype": torch.bfloat16, "device": "cpu"}
    if contract == "linear-cross-entropy":
        offered["weight"] = torch.randn(offered["vocab"], offered["hidden"]) / 16
    inputs = offered | reference.inputs(**offered)
    whole = reference.reference(**inputs)
    setattr(own, constant, limit)
    torch.testing.assert_close(reference.reference(**inputs), whole, rtol=1e-4, atol=1e-4)


def with_gradient(tensor, change):
    """Return the same values, whose gradient is changed on its way back."""
    alias = tensor.view_as(tensor)
    alias.register_hook(change)
    return alias


def without_last_rows(gradient):
    return torch.cat([gradient[:-1], torch.zeros_like(gradient[-1:])])


@pytest.mark.parametrize("contract", NAMES)
def test_any_gradient_that_is_scaled_fails(contract):
    stated, run = in_training(contract).contract, pytorch(contract).run
    names = [one.name for one in stated.inputs]
    # Each scale is well inside what one element may be off by.
    scale = 1 + 1.5 * stated.training.tolerances[0].norm
    for position in map(names.index, stated.training.gradients):

        def scaled(*arguments, position=position):
            changed = [*arguments]
            changed[position] = with_gradient(arguments[position], lambda g: g * scale).clone()
            return run(*changed)

        fault = timed_call_fault(contract, scaled, last_test(contract))
        assert fault.startswith(f"grad_{names[position]}:")


def normed(x, eps, scale=lambda one: one):
    return x.float() * scale(torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps))


def rmsnorm_missing_a_row(x, weight, eps):
    weights = with_gradient(weight.float().expand(x.shape), without_last_rows)
    return (normed(x, eps) * weights).to(x.dtype)


def layernorm_with_constant_mean(x, weight, bias, eps):
    centred = x.float() - x.float().mean(-1, keepdim=True).detach()
    return (normed(centred, eps) * weight + bias).to(x.dtype)


def silu_with_constant_sigmoid(x):
    gate, up = x.float().chunk(2, -1)
    return (gate * gate.sigmoid().detach() * up).to(x.dtype)


def attention_with_constant_sum(q, k, v):
    group = q.shape[2] // k.shape[2]
    keys, values = (one.float().transpose(1, 2).repeat_interleave(group, 1) for one in (k, v))
    weights = (q.float().transpose(1, 2) @ keys.mT * q.shape[-1] ** -0.5).exp().tril()
    return (weights @ values / weights.sum(-1, keepdim=True).detach()).transpose(1, 2).to(q.dtype)


def loss_of(change):
    return lambda x, weight, labels: F.cross_entropy(change(x.float(), weight.float()), labels)


def loss_over_all_tokens(x, weight, labels):
    loss = F.cross_entropy(F.linear(x, weight).float(), labels)
    return with_gradient(loss, lambda gradient: gradient * (labels >= 0).float().mean())


def loss_that_ignores_its_gradient(x, weight, labels):
    return with_gradient(F.cross_entropy(F.linear(x, weight).float(), labels), torch.ones_like)


NEAR_MISSES = {
    "rmsnorm grad_x: a constant norm": lambda x, weight, eps: (
        normed(x, eps, torch.detach) * weight
    ).to(x.dtype),
    "rmsnorm grad_weight: a row is missed": rmsnorm_missing_a_row,
    "fused-add-rmsnorm grad_x: the sum's gradient is dropped": lambda x, residual, weight, eps: (
        F.rms_norm(x + residual, weight.shape, weight, eps),
        with_gradient(x + residual, torch.zeros_like),
    ),
    "layernorm grad_x: a constant mean": layernorm_with_constant_mean,
    "silu-and-mul grad_x: a constant sigmoid": silu_with_constant_sigmoid,
    "attention-prefill grad_q: a constant sum": attention_with_constant_sum,
    "linear-cross-entropy grad_x: ignored labels are counted": loss_over_all_tokens,
    "linear-cross-entropy grad_weight: the last row is missed": loss_of(
        lambda x, weight: x @ with_gradient(weight, without_last_rows).T
    ),
}


@pytest.mark.parametrize("miss", NEAR_MISSES)
def test_a_right_output_with_a_wrong_gradient_fails(miss):
    contract, gradient, *_ = miss.split()
    assert timed_call_fault(contract, NEAR_MISSES[miss], last_test(contract)).startswith(gradient)


def test_a_loss_that_takes_its_gradient_for_1_fails_within_a_few_calls():
    contract, kernel = "linear-cross-entropy", loss_that_ignores_its_gradient
    assert any(timed_call_fault(contract, kernel, last_test(contract)) for _ in range(8))


def test_edge_cases_find_a_backward_that_has_its_own_eps():
    def kernel(x, weight, eps):
        right, own = ((normed(x, one) * weight) for one in (eps, 1e-5))
        return (own - own.detach() + right.detach()).to(x.dtype)

    assert timed_call_fault("rmsnorm", kernel, last_test("rmsnorm")) is None
    assert edge_faults("rmsnorm", kernel, "bf16").keys() == {"small_eps", "large_eps", "zero_eps"}


@pytest.mark.parametrize("name", FOR_TRAINING)
def test_a_common_edge_case_of_training_catches_a_fault_that_the_others_miss(name):
    kernel = module_of(FAULTY_NORMS[name])
    assert timed_call_fault("rmsnorm", kernel, last_test("rmsnorm")) is None
    assert edge_faults("rmsnorm", kernel, "bf16").keys() == {name}


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32"])
def test_a_backward_of_ones_own_passes_the_edge_cases(dtype):
    assert edge_faults("rmsnorm", module_of(norm()), dtype) == {}


def test_an_ill_conditioned_gradient_must_still_be_finite():
    def kernel(x, weight, eps):
        overflow = torch.inf if x.abs().max() == 19968 else 1
        return F.rms_norm(x, weight.shape, with_gradient(weight, lambda g: g * overflow), eps)

    assert edge_faults("rmsnorm", kernel, "bf16").keys() == {"outliers"}


class ForwardOnly(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()


def in_place_unseen(x, residual, weight, eps):
    """As a CUDA kernel does, this writes where autograd cannot see."""
    residual.data += x.data
    x.data.copy_(F.rms_norm(residual.data, weight.shape, weight.data, eps))
    return x.view_as(x), residual


def add_and_norm(change_total=lambda one: one, change_weight=lambda one: one):
    def kernel(x, residual, weight, eps):
        total = change_total(x + residual)
        return F.rms_norm(total, weight.shape, change_weight(weight), eps), total

    return kernel


NO_BACKWARD = {
    "in place, unseen": (in_place_unseen, "cut off"),
    "detached": (add_and_norm(torch.detach), "cut off"),
    "a weight that setup kept": (add_and_norm(change_weight=torch.detach), "reaches weight"),
    "only a forward": (add_and_norm(ForwardOnly.apply), "must implement"),
    "out=": (add_and_norm(lambda t: torch.mul(t, 1, out=torch.empty_like(t))), "out="),
    "a reentrant checkpoint": (
        add_and_norm(lambda t: checkpoint(torch.clone, t, use_reentrant=True)),
        "use_reentrant=False",
    ),
    "a saved tensor overwritten": (add_and_norm(lambda t: t.exp().log_()), "inplace"),
}


@pytest.mark.parametrize("kind", NO_BACKWARD)
def test_a_kernel_with_no_backward_is_unsupported(kind):
    kernel, words = NO_BACKWARD[kind]
    with pytest.raises(Verdict, match=f"It has no backward: .*{words}") as raised:
        timed_call_fault("fused-add-rmsnorm", kernel, last_test("fused-add-rmsnorm"))
    assert raised.value.status == "unsupported"


class RotateInPlace(torch.autograd.Function):
    """As Liger's does, this overwrites its input and its output's gradient, and marks neither."""

    @staticmethod
    def forward(context, x, cos, sin):
        context.save_for_backward(cos, sin)
        x.data.copy_(pytorch("rope").rotate(x.float(), cos, sin))
        return x.transpose(0, 1)

    @staticmethod
    def backward(context, gradient):
        (cos, sin), gradient = context.saved_tensors, gradient.transpose(0, 1)
        gradient.data.copy_(pytorch("rope").rotate(gradient.float(), cos, -sin))
        return gradient, None, None


def test_a_kernel_with_its_own_backward_may_work_in_place():
    def kernel(q, k, positions, cos, sin, cos_sin_cache):
        angles = [half.repeat(1, 1, 2) for half in cos_sin_cache[positions, None].chunk(2, -1)]
        return [RotateInPlace.apply(x, *angles).transpose(0, 1) for x in (q, k)]

    assert timed_call_fault("rope", kernel, last_test("rope")) is None


def test_the_training_files_change_only_the_training_digest(tmp_path):
    before = copy_contract(tmp_path, "moe")
    with (before.path / "training.py").open("a") as file:
        file.write("# Edited.\n")
    after = read_folder(before.path)
    assert after.problem.digest == before.problem.digest
    assert after.training_problem.digest != before.training_problem.digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[x, weight]", "[x, eps]", "eps is no floating-point tensor"),
        ("[pytorch, ", "[pytorch, absent, ", "has no adapter absent"),
        ("flops: 13", "flops: absent", "absent"),
    ],
)
def test_a_faulty_training_file_is_named(tmp_path, old, new, message):
    path = copy_contract(tmp_path).path / "training.yml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"training.yml: .*{message}"):
        read_folder(path.parent)
