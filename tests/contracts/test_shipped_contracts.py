"""The shipped contracts: each tolerance passes PyTorch's kernel, and fails the near misses."""

import ast

import pytest
import torch
import torch.nn.functional as F

from contests.folders import shipped_folder, shipped_names
from contests.kinds import KINDS, kind_of
from runner.expressions import evaluate
from runner.formats.contract import TORCH_DTYPES, call_by_name, outside_tolerance
from runner.options import sets_option

NAMES = shipped_names()
SAMPLING = "top-p-sampling"


def defined_by(source):
    names = {}
    exec(source, names)
    return names


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


class Trial:
    """One draw of a case's inputs, on the CPU."""

    def __init__(self, name, axes, dtype="bf16"):
        torch.manual_seed(0)
        folder = shipped_folder(name)
        self.contract = folder.contract
        self.case = self.contract.case(axes | {"dtype": dtype})
        self.functions = defined_by(folder.problem.files["reference.py"])
        self.known = self.case | {"dtype": TORCH_DTYPES[dtype]}
        offered = self.known | {"device": "cpu"}
        draw_static = self.functions.get("static_inputs")
        static = call_by_name(draw_static, offered) if draw_static else {}
        self.specs = [spec for spec in self.contract.inputs if spec.is_in(self.case)]
        absent = {spec.name: None for spec in self.contract.inputs if spec not in self.specs}
        self.known |= static | absent
        drawn = self.known | call_by_name(self.functions["inputs"], offered | self.known)
        assert static.keys() <= {spec.name for spec in self.contract.inputs if spec.static}
        self.inputs = {spec.name: drawn[spec.name] for spec in self.specs}

    def reference(self, **changed):
        return self.functions["reference"](**self.inputs | changed)

    def run(self, adapter):
        kernel = defined_by(adapter.kernel.files["adapter.py"])
        state = {"state": call_by_name(kernel["setup"], self.known)} if "setup" in kernel else {}
        copies = [x.clone() if torch.is_tensor(x) else x for x in self.inputs.values()]
        outputs = kernel["run"](**dict(zip(self.inputs, copies, strict=True)), **state)
        for spec, copy in zip(self.specs, copies, strict=True):
            if torch.is_tensor(copy) and not spec.overwritten:
                assert torch.equal(copy.float(), self.inputs[spec.name].float()), spec.name
        return outputs

    def fault(self, outputs):
        if "check" in self.functions:
            return self.functions["check"](**self.inputs, output=outputs)
        stated = self.contract.tolerances[self.contract.dtypes.index(self.case["dtype"])]
        tolerance = {"relative": stated.relative, "absolute": stated.absolute}
        pairs = zip(as_tuple(outputs), as_tuple(self.reference()), strict=True)
        return any(outside_tolerance(got, want, tolerance).any() for got, want in pairs)

    def assert_as_declared(self, specs, values):
        for spec, value in zip(specs, values, strict=True):
            if spec.shape is None:
                assert isinstance(value, float | int | str), spec
                continue
            assert list(value.shape) == [evaluate(str(n), self.case) for n in spec.shape], spec
            own = getattr(torch, spec.dtype_in(self.case) or "", None)
            assert value.dtype == (own or self.known["dtype"])


def last_test(name):
    problem = shipped_folder(name).problem
    return Trial(name, [t.args for t in problem.tests if not sets_option(problem, t.args)][-1])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in NAMES for dtype in shipped_folder(name).contract.dtypes],
)
def test_the_cpu_adapters_pass_each_test_shape(name, dtype):
    folder = shipped_folder(name)
    adapters = [one for one in folder.entrants if one.adapter.runs_on_cpu]
    assert adapters
    for axes in (test.args for test in folder.problem.tests):
        trial = Trial(name, axes, dtype)
        trial.assert_as_declared(trial.specs, trial.inputs.values())
        for adapter in (one for one in adapters if one.adapter.supports(axes)):
            outputs = trial.run(adapter)
            trial.assert_as_declared(trial.contract.outputs, as_tuple(outputs))
            assert not trial.fault(outputs), (adapter.name, axes)


@pytest.mark.parametrize("name", NAMES)
def test_each_adapter_has_the_signature_and_something_to_run(name):
    folder = shipped_folder(name)
    contract = folder.contract
    adapters = contract.all_adapters
    assert {*folder.path.glob("adapters/*.py")} == {folder.path / a.path for a in adapters}
    assert (contract.adapters[0].slug, contract.adapters[0].condition) == (f"{name}-pytorch", None)
    assert len({adapter.library.name for adapter in contract.adapters}) >= 3
    static = {spec.name for spec in contract.inputs if spec.static}
    axes = [axis.name for axis in contract.axes]
    tests = [test.args for test in folder.problem.tests]
    for adapter in adapters:
        parameters = {
            node.name: [argument.arg for argument in node.args.args]
            for node in ast.parse((folder.path / adapter.path).read_text()).body
            if isinstance(node, ast.FunctionDef)
        }
        state = ["state"] if "setup" in parameters else []
        keywords = {one.name for one in contract.inputs if one.when}
        always = [one.name for one in contract.inputs if not one.when]
        assert [n for n in parameters["run"] if n not in keywords] == always + state, adapter.slug
        assert set(parameters.get("setup", [])) <= {*static, *axes, "dtype"}, adapter.slug
        assert any(map(adapter.supports, contract.default_cases)), adapter.slug
        assert any(map(adapter.supports, tests)), adapter.slug
    for case in contract.default_cases:
        assert contract.default_cases.count(case) == 1
        assert contract.moved_bytes(case) > 0
        assert contract.flop_count(case) > 0


def without_tail(x, count, fill=0.0):
    x = x.float().clone()
    x[..., -count:] = fill
    return x


def attention(q, k, v, **options):
    q, k, v = (x.float().transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options).transpose(1, 2)


def causal(tokens, ahead=0):
    return torch.ones(tokens, tokens, dtype=torch.bool).tril(ahead)


def without_last_keys(tokens):
    return causal(tokens) & (torch.arange(tokens) < tokens - 4)


def changed(name, change):
    """Return the reference's answer to a changed input."""
    return lambda trial, **inputs: trial.reference(**{name: change(inputs[name])})


def no_last_tile(name, fill=0.0):
    return changed(name, lambda x: without_tail(x, 8, fill))


def with_constant(name, value):
    """Return the reference's answer with another value for one of its constants."""

    def answer(trial, **_):
        other = last_test(trial.contract.name)
        other.functions[name] = value
        return other.reference()

    return answer


def halves_swapped(packed):
    pairs = packed.view(torch.uint8)
    return (pairs << 4 | pairs >> 4).view(packed.dtype)


def rounded_down(q, scale):
    """Keep the three bits of e4m3, and drop the rest."""
    return (q.view(torch.int32) & -(2**20)).view(q.dtype), scale


NEAR_MISSES = {
    "rmsnorm: no weight": changed("weight", torch.ones_like),
    "rmsnorm: no norm": lambda _, x, weight, eps: x * weight,
    "rmsnorm: no last tile": no_last_tile("x"),
    "fused-add-rmsnorm: no weight": changed("weight", torch.ones_like),
    "fused-add-rmsnorm: no residual": changed("residual", torch.zeros_like),
    "fused-add-rmsnorm: sum not stored": lambda t, residual, **_: (t.reference()[0], residual),
    "layernorm: no weight": changed("weight", torch.ones_like),
    "layernorm: no bias": changed("bias", torch.zeros_like),
    "layernorm: no mean": lambda _, x, weight, bias, eps: F.rms_norm(x, bias.shape, weight) + bias,
    "rope: position off by one": changed("positions", lambda positions: positions - 1),
    "rope: keys not rotated": lambda trial, k, **_: (trial.reference()[0], k),
    "silu-and-mul: halves swapped": changed("x", lambda x: x.roll(x.shape[1] // 2, 1)),
    "silu-and-mul: GELU": lambda _, x: F.gelu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
    "softmax: no last tile": no_last_tile("logits", -torch.inf),
    "softmax: small ones dropped": lambda trial, **_: F.threshold(trial.reference(), 1e-5, 0),
    "cross-entropy: no last tile": no_last_tile("logits", -torch.inf),
    "cross-entropy: maximum for sum": lambda _, logits, labels: (
        logits.amax(1) - logits.gather(1, labels[:, None])[:, 0]
    ),
    "linear-cross-entropy: ignored labels count": changed("labels", lambda ids: ids.clamp(min=0)),
    "gemm: no last tile": no_last_tile("x"),
    "gemm: in FP8": changed("x", lambda x: x.to(torch.float8_e4m3fn)),
    "gemm-fp8: no last tile": no_last_tile("x"),
    "gemm-fp8: one scale twice": lambda trial, x_scale, **_: trial.reference(weight_scale=x_scale),
    "gemm-fp8-block: no last tile": no_last_tile("x"),
    "gemm-fp8-block: scales by rows": changed("x_scale", lambda s: s.T.reshape(s.shape)),
    "gemm-fp8-block: scales as powers of two": changed(
        "weight_scale", lambda s: s.log2().round().exp2()
    ),
    "gemm-int4: no last tile": no_last_tile("x"),
    "gemm-int4: halves of a byte swapped": changed("weight", halves_swapped),
    "gemm-int4: the next group's scale": changed("scales", lambda scales: scales.roll(1, 1)),
    "quantize-fp8: rounded down": lambda trial, x: rounded_down(*trial.reference()),
    "quantize-fp8: half of the range": lambda t, x: (t.reference()[0] / 2, t.reference()[1] * 2),
    "attention-prefill: no mask": lambda _, q, k, v: attention(q, k, v),
    "attention-prefill: mask off by one": lambda _, q, k, v: attention(
        q, k, v, attn_mask=causal(q.shape[1], ahead=1)
    ),
    "attention-prefill: no last tile": lambda _, q, k, v: attention(
        q, k, v, attn_mask=without_last_keys(q.shape[1])
    ),
    "attention-prefill: scale off by 5%": changed("q", lambda q: q * 1.05),
    "attention-decode: no last page": changed("lengths", lambda lengths: lengths // 16 * 16),
    "attention-decode: junk read": changed("lengths", lambda lengths: (lengths + 15) // 16 * 16),
    "attention-decode: no page table": changed(
        "page_table", lambda table: torch.arange(table.numel()).view_as(table)
    ),
    "mla-decode: no last page": changed("lengths", lambda lengths: lengths // 64 * 64),
    "mla-decode: no rotated part": changed("q", lambda q: without_tail(q, 64)),
    "mla-decode: scale from the shape": changed("scale", lambda scale: 576**-0.5),
    "gated-delta-rule: no decay": changed("g", torch.zeros_like),
    "gated-delta-rule: state transposed": changed("initial_state", lambda state: state.mT),
    "gated-delta-rule: key heads in turn": changed("k", lambda k: k.repeat(1, 1, 2, 1)),
    "gelu-and-mul: SiLU": lambda _, x: F.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
    "gelu-and-mul: by a sigmoid": lambda _, x: (
        (1.702 * x[:, :264].float()).sigmoid() * x[:, :264] * x[:, 264:]
    ),
    "kv-cache-write: slot off by one": changed("slots", lambda slots: slots - 1),
    "moe: no weights": changed("expert_weights", lambda w: torch.ones_like(w) / w.shape[1]),
    "moe: no last expert": changed("expert_weights", lambda w: without_tail(w, 1)),
    "moe: gate and up swapped": changed("w_gate_up", lambda w: w.roll(w.shape[1] // 2, 1)),
    "moe: no last tile": no_last_tile("w_down"),
    "moe-fp8: no last expert": changed("expert_weights", lambda w: without_tail(w, 1)),
    "moe-fp8: no last tile": no_last_tile("w_down"),
    "moe-fp8: the next block's scale": changed("down_scale", lambda scale: scale.roll(1, 2)),
    "moe-mxfp4: halves of a byte swapped": changed("w_down", halves_swapped),
    "moe-mxfp4: no first bias": changed("gate_up_bias", torch.zeros_like),
    "moe-mxfp4: no second bias": changed("down_bias", torch.zeros_like),
    "moe-mxfp4: no limit": with_constant("LIMIT", 1000),
    "moe-mxfp4: SiLU": with_constant("ALPHA", 1),
    "moe-routing: not renormalised": lambda _, logits, top_k: (
        logits.float().softmax(-1).topk(top_k)
    ),
    "moe-routing: no last tile": lambda trial, logits, top_k: trial.reference(
        logits=logits[:, :-8]
    ),
}


@pytest.mark.parametrize("miss", NEAR_MISSES)
def test_a_near_miss_is_outside_the_tolerance(miss):
    trial = last_test(miss.partition(":")[0])
    assert trial.fault(NEAR_MISSES[miss](trial, **trial.inputs))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"bias": torch.zeros(256)}, "not the best"),
        ({"groups": 1}, "not the best"),
        ({"top_groups": 3}, "pass over a better expert"),
    ],
)
def test_a_router_must_heed_its_bias_and_its_groups(change, reason):
    axes = {"tokens": 67, "experts": 256, "top_k": 8}
    trial = Trial("moe-routing", axes | {"scoring": "sigmoid", "groups": 8, "top_groups": 4})
    assert reason in trial.fault(trial.reference(**change))


def test_references_give_the_same_answer_in_chunks():
    limits = {
        "attention-prefill": ("MAX_SCORES", 100_000),
        "attention-decode": ("MAX_GATHERED", 1),
        "gated-delta-rule": ("CHUNK_TOKENS", 16),
        "mla-decode": ("MAX_GATHERED", 1),
        "moe": ("MAX_ELEMENTS", 600_000),
        "moe-fp8": ("MAX_ELEMENTS", 600_000),
        "moe-mxfp4": ("MAX_ELEMENTS", 600_000),
    }
    for name, (constant, limit) in limits.items():
        trial = last_test(name)
        whole = trial.reference()
        assert trial.functions[constant] > limit
        trial.functions[constant] = limit
        torch.testing.assert_close(trial.reference(), whole, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("tokens", [1, 16, 64, 8192])
def test_a_mixture_of_experts_reads_the_experts_that_it_visits(tokens):
    case = {"tokens": tokens, "hidden": 2048, "intermediate": 768, "experts": 128, "top_k": 8}
    visited = 128 * (1 - (15 / 16) ** tokens)
    size = shipped_folder("moe").contract.moved_bytes(case | {"routing": "even", "dtype": "bf16"})
    assert size == pytest.approx(2 * 2048 * (3 * 768 * visited + 2 * tokens))


@pytest.mark.parametrize("name", ["moe", "moe-fp8", "moe-mxfp4"])
def test_skewed_tokens_favour_a_few_experts_and_visit_each_once(name):
    axes = {"tokens": 256, "hidden": 128, "intermediate": 128, "experts": 32, "top_k": 2}
    trial = Trial(name, axes | {"routing": "skewed"})
    ids = trial.inputs["expert_ids"]
    assert (ids[:, 0] != ids[:, 1]).all()
    assert ids.flatten().bincount().max() > 5 * ids.numel() / 32
    assert not trial.fault(trial.run(shipped_folder(name).entrants[0]))


def nucleus(probabilities, top_p):
    """Mark each row's nucleus, with all the tokens that tie at its edge."""
    ordered = probabilities.sort(descending=True).values
    edge = (ordered.cumsum(-1) < top_p).sum(-1, keepdim=True)
    return probabilities >= ordered.gather(1, edge)


def draw(weights):
    return torch.multinomial(weights.float(), 1)[:, 0]


@pytest.fixture(scope="module")
def sampling():
    return last_test(SAMPLING)


def test_samples_pass_with_or_without_the_ties_at_the_edge(sampling):
    probabilities = sampling.inputs["probabilities"]
    assert sampling.fault(sampling.reference()) is None
    assert sampling.fault(draw(probabilities * nucleus(**sampling.inputs))) is None


@pytest.mark.parametrize(
    ("sample", "reason"),
    [
        (lambda p: p.argmax(-1), "favour the most likely"),
        (lambda p: draw(p * nucleus(p, 0.75)), "favour the most likely"),
        (lambda p: draw(nucleus(p, 0.9)), "favour the least likely"),
        (draw, "outside the nucleus"),
        (lambda p: torch.full((len(p),), p.shape[1]), "not a token"),
    ],
    ids=["argmax", "smaller nucleus", "uniform in the nucleus", "no nucleus", "past the end"],
)
def test_a_wrong_sampler_is_refused(sampling, sample, reason):
    assert reason in sampling.fault(sample(sampling.inputs["probabilities"]))


def test_each_contract_is_of_one_of_our_kinds():
    assert [n for n in shipped_names() if kind_of(shipped_folder(n).contract) not in KINDS] == []


def test_top_k_comes_before_the_nucleus():
    trial = Trial(SAMPLING, {"tokens": 8191, "vocab": 500, "top_k": 20})
    probabilities = trial.inputs["probabilities"]
    kept = probabilities * (probabilities >= probabilities.topk(20).values[:, -1:])
    assert trial.fault(draw(kept * nucleus(F.normalize(kept, p=1), 0.9))) is None
    assert "outside the nucleus" in trial.fault(draw(kept * nucleus(probabilities, 0.9)))
