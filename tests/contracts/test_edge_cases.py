"""Each edge case passes PyTorch and a kernel that only rounds, and catches a plausible fault."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from contests.folders import shipped_names
from runner.edge_cases.listing import COMMON, FOR_TRAINING, USUAL
from tests.contracts import edge_kernels as k
from tests.contracts import quantized_kernels as q
from tests.helpers.edge_trials import edge_cases, fault_of, module_of, pytorch_source, shipped

HONEST = k.HONEST | q.HONEST


def fault(dtype="bf16", *, also="", kernel=None, **options):
    """`options` go to the honest kernel. `also` names the other edge cases that catch it."""
    return dtype, kernel, options, set(also.split())


def clamped(least=None, most=None):
    return lambda values: values.clamp(least, most)


def without_small(least):
    return lambda values: values * (values.abs() >= least)


def in_steps_of_the_largest(values):
    step = values.abs().amax(-1, keepdim=True).clamp(min=1e-30) / 2047
    return (values / step).round() * step


def hide_after_the_maximum(scores, hidden):
    """Hidden scores count towards the maximum, so the others can underflow."""
    return (scores - scores.amax(-1, keepdim=True)).exp2().masked_fill(hidden, 0).log2()


def silu_by_exp(gate):
    return gate * gate.exp() / (1 + gate.exp())


ATTENTION = {
    "large_scores": fault(
        hider=lambda scores, hidden: k.hide(scores.clamp(max=80), hidden), also="steep_scores"
    ),
    "very_negative_scores": fault(start=-5e4),
    "steep_scores": fault(rule=k.first_tiles_maximum),
    # As `scores.tril()` and then a mask of its zeros would.
    "equal_scores": fault(hider=lambda scores, hidden: k.hide(scores, hidden | (scores == 0))),
    "large_values": fault(load=k.through_fp16),
}
NORMS = {
    "tiny_rows": fault(used_eps=lambda eps: 1e-6 if eps == 1e-5 else eps),
    "small_eps": fault(used_eps=lambda eps: float(torch.tensor(eps).half())),
    "large_eps": fault(used_eps=lambda eps: min(eps, 1e-3)),
    "zero_eps": fault(used_eps=lambda eps: eps or 1e-6),
    "outliers": fault("fp16", weighs_first=True),
    "large_rows": fault(load=k.through_fp16),
    "signed_weights": fault(used_weight=torch.abs),
}
RMS_NORMS = NORMS | {
    "zero_rows": fault(load=k.scaled_by_row),
    "large_mean": fault(moment=k.variance),
}
EXPERTS = {
    "unnormalised_weights": fault(shares=partial(F.normalize, p=1)),
    # Only the experts that have tokens are counted.
    "idle_experts_between": fault(expert_at=lambda place, visited: visited[0] + place),
    "zero_rows": fault(load=k.scaled_by_row),
}
FAULTS = {
    "attention-decode": ATTENTION
    | {
        "one_token": fault(count=clamped(2), also="short_beside_long"),
        "short_beside_long": fault(count=lambda lengths: lengths.max().expand_as(lengths)),
        "outlier_before_the_window": fault(used_window=lambda window: window + 1),
        "window_longer_than_context": fault(used_window=lambda window: window % 1001),
        "negative_sinks": fault(used_sinks=torch.abs),
        # AMD's form of this format ends at 240.
        "largest_fp8_values": fault(widen=clamped(most=240)),
        "long_context": fault(count=lambda lengths: lengths % 2**16),
        "shared_pages": fault(kernel=k.decode_by_owner),
        "junk_in_unused_slots": fault(hider=hide_after_the_maximum, also="negative_sinks"),
        "nan_in_unused_slots": fault(clears=False),
    },
    "attention-prefill": ATTENTION
    | {
        "outlier_in_the_future": fault(leak=1e-5, also="outlier_before_the_window negative_sinks"),
        "one_token": fault(shortest=2),
        "outlier_before_the_window": fault(used_window=lambda window: window + 1),
        # The window's start is taken modulo the prompt.
        "window_longer_than_prompt": fault(used_window=lambda window: window % 333),
        "negative_sinks": fault(used_sinks=torch.abs),
        "outlier_without_mask": fault(is_causal=True),
        # The mask is aligned to the first key, as SDPA's `is_causal` is.
        "one_token_after_prefix": fault(has_prefix=False),
        # Prompts are taken to start with a tile.
        "one_token_prompts": fault(used_starts=lambda starts: (starts + 15) // 16 * 16),
    },
    "cross-entropy": {
        "masked_start": fault(guard=False),
        "masked_end": fault(guard=False, backwards=True),
        "labels_at_the_ends": fault(ignored=0),
        "very_negative": fault(start=-5e4),
        "low_temperature": fault(most=500),
    },
    "fused-add-rmsnorm": RMS_NORMS,
    "gated-delta-rule": {
        "fast_decay": fault(decay=k.decay_by_division),
        # The decay is recovered from a closed form that divides by `g`.
        "no_decay": fault(decay=lambda g: g.exp() if g.any() else g / g),
        "skipped_tokens": fault(used_beta=lambda beta: beta.where(beta > 0, 1)),
        "empty_state": fault(start=k.scaled_by_row),
        "large_values": fault(load=k.through_fp16),
        # Only a prompt starts from the given state.
        "one_token": fault(kernel=lambda *x: k.delta_rule(*x[:-1], x[-1] * (x[0].shape[1] > 1))),
    },
    "gelu-and-mul": {
        "large_gates": fault(
            tanh=lambda x: (x.double().sinh() / x.double().cosh()).where(x > 0, x.tanh())
        ),
        "very_negative_gates": fault(tanh=lambda x: x.clamp(min=-5).tanh()),
        "large_factors": fault(load=k.through_fp16),
        "zero_rows": fault(load=k.scaled_by_row),
    },
    "gemm": {
        "outliers": fault(load=in_steps_of_the_largest),
        "equal_terms": fault(splits=256, sum_dtype=torch.bfloat16),
        "large_values": fault(load=clamped(-65504, 65504)),
        "tiny_values": fault(load=without_small(1e-7)),
        "large_weights": fault(load_weight=k.through_fp16),
        "zero_rows": fault(load=k.scaled_by_row),
    },
    "gemm-fp8": {
        "largest_values": fault(
            load=lambda x: x.where(x.abs() < 448, math.nan), also="uneven_token_scales"
        ),
        "subnormal_values": fault(load=without_small(2**-6)),
        "extreme_scales": fault(scale=k.through_fp16, also="uneven_token_scales"),
        "zero_scale": fault(
            scale=lambda scale: scale.where(scale > 0, 1),
            also="uneven_token_scales",
        ),
        "uneven_token_scales": fault(scale=lambda scale: scale.clamp(min=1e-3 * scale.max())),
    },
    "gemm-fp8-block": {
        "subnormal_values": fault(load=without_small(2**-6)),
        "small_weight_scales": fault(scale=k.through_fp16),
        "zero_scales": fault(scale=lambda scale: scale.where(scale > 0, 1)),
        "large_outputs": fault(keep=k.through_fp16),
    },
    "gemm-int4": {
        "negative_scales": fault(scale=torch.abs),
        "zero_scales": fault(scale=lambda scales: scales.where(scales != 0, 1)),
        "large_values": fault(load=clamped(-65504, 65504)),
        "outliers": fault(load=in_steps_of_the_largest),
    },
    "kv-cache-write": {
        # Padding is taken to come last.
        "some_padding": fault(is_real=lambda slots: (slots >= 0).cumprod(0).bool()),
        "only_padding": fault(is_real=lambda slots: (slots >= 0) | (slots.max() < 0)),
        "first_and_last_slots": fault(is_real=lambda slots: (slots >= 0) & (slots[0] != 0)),
        "large_values": fault(load=clamped(-65504, 65504)),
        "beyond_fp8": fault(most=math.inf),
        "padding_in_an_fp8_cache": fault(skips_in_fp8=False),
        # A scale is taken to be at most 1.
        "other_scales": fault(used_scale=lambda scale: min(scale, 1)),
    },
    "layernorm": NORMS
    | {
        "large_mean": fault(moment=k.one_pass_variance),
        "equal_values": fault(load=k.scaled_by_row),
    },
    "linear-cross-entropy": {
        "long_prompt": fault(kernel=partial(k.linear_loss, least_counted=0)),
        "labels_at_the_ends": fault(kernel=partial(k.linear_loss, first_label=1)),
        "large_logits": fault(kernel=partial(k.linear_loss, top=clamped(most=30))),
        "very_negative_logits": fault(kernel=partial(k.linear_loss, top=clamped(0))),
        "negative_logits_of_an_odd_vocabulary": fault(
            kernel=partial(k.linear_loss, summed=lambda x: F.pad(x, (0, -x.shape[1] % 16)))
        ),
        # As the logarithm of a probability plus 1e-9 would.
        "low_temperature": fault(kernel=partial(k.linear_loss, most=20.7)),
    },
    "mla-decode": {
        **{name: one for name, one in ATTENTION.items() if name != "equal_scores"},
        "shared_pages": fault(paged=k.decode_by_owner),
        "other_scale": fault(used_scale=lambda scale: 0.1352),
        "mixed_lengths": fault(count=lambda lengths: lengths.max().expand_as(lengths)),
        "long_context": fault(count=lambda lengths: lengths % 2**16),
        "junk_in_unused_slots": fault(hider=hide_after_the_maximum),
        "nan_in_unused_slots": fault(clears=False),
    },
    "moe": EXPERTS
    | {
        "unsorted_weights": fault(shares=lambda weights: weights.sort(descending=True).values),
        "zero_weights": fault(shares=lambda weights: weights.where(weights > 0, 1)),
        "only_the_last_experts": fault(
            expert_at=lambda place, visited: visited[place] - visited[0]
        ),
        "large_activations": fault(silu=silu_by_exp),
    },
    "moe-fp8": EXPERTS
    | {"large_activations": fault(load=partial(q.through_fp8, used_scale=lambda _: 0.02))},
    "moe-mxfp4": EXPERTS | {"tiny_scales": fault(scale=k.through_fp16)},
    "moe-routing": {
        "equal_logits": fault("fp32", best=q.best_by_value),
        "large_logits": fault(top=clamped(most=10), also="peaked_logits"),
        "negative_logits": fault(top=clamped(0)),
        "negative_bias": fault(hidden=0),
        "peaked_logits": fault(best=q.best_by_zeroing),
        "large_bias": fault(rated=lambda ratings: ratings.bfloat16().float()),
        "large_sigmoid_logits": fault(sigmoid=lambda x: x.exp() / (1 + x.exp())),
    },
    "quantize-fp8": {
        "zero_rows": fault(floors={"token": 0}),
        "large_values": fault(load=k.through_fp16, also="large_blocks"),
        "outliers": fault(load=clamped(-448, 448), also="large_values large_blocks"),
        "zero_blocks": fault(floors={"block": 0}),
        "zero_tensor": fault(floors={"tensor": 0}),
        "large_blocks": fault(
            largest=lambda x: q.largest_magnitude(x.half() if x.shape[-1] == q.BLOCK else x).float()
        ),
        # It stops after as many elements as a million threads reach.
        "outlier_in_the_last_row": fault(
            largest=lambda groups: q.largest_magnitude(groups[..., : 2**20])
        ),
    },
    "rmsnorm": RMS_NORMS,
    "rope": {
        "first_position": fault(place=clamped(1)),
        "last_positions": fault(place=clamped(most=8190)),
        "other_frequencies": fault(angles=k.llama_angles),
        "scaled_angles": fault(angles=k.unit_angles),
        "large_values": fault(load=k.through_fp16),
    },
    "silu-and-mul": {
        "large_gates": fault(silu=silu_by_exp),
        "very_negative_gates": fault(silu=lambda gate: gate * gate.clamp(min=-12).sigmoid()),
        "large_factors": fault(load=k.through_fp16),
        "tiny_gates": fault(silu=lambda gate: F.silu((gate * 4096).round() / 4096)),
        "zero_rows": fault(load=k.scaled_by_row),
    },
    "softmax": {
        "masked_start": fault(guard=False),
        "masked_end": fault(guard=False, backwards=True),
        "hidden_row": fault(start=-5e4),
        "lowest_value": fault(),
        "very_negative": fault(kernel=k.softmax_with_fallback),
        "low_temperature": fault(rule=k.first_tiles_maximum, also="forced_token"),
        "forced_token": fault(load=clamped(most=1e4)),
    },
    "top-p-sampling": {
        "flat_rows": fault(rand=lambda *shape: torch.randint(64, shape) / 64),
        "equal_rows": fault(rand=lambda *shape: torch.rand(1).expand(shape)),
        # The token that crosses `top_p` is dropped, unless it is the first.
        "peaked_rows": fault(
            keeps=lambda ordered, nucleus, p: (
                (ordered.cumsum(-1) <= p) | (ordered == ordered[:, :1])
            )
        ),
        "tied_tokens": fault(
            keeps=lambda ordered, nucleus, p: (
                ordered > (ordered * ~nucleus).amax(-1, keepdim=True) + (ordered[:, :1] == 0.25)
            )
        ),
        "certain_token": fault(vocab=-1),
        "top_k_before_top_p": fault(rescales=False),
        # No sum passes a `top_p` of 1, so the search ends at the last token that was kept.
        "top_k_beyond_the_mass": fault(
            kernel=lambda p, top_p, top_k=None: (
                p.topk(top_k).indices[:, -1] if top_k and top_p == 1 else k.top_p(p, top_p, top_k)
            )
        ),
        "half_top_p": fault(
            used_p=lambda p: p if p < 0.01 else max(p, 0.9), also="top_k_before_top_p"
        ),
        "tiny_top_p": fault(used_p=lambda p: max(p, 0.5)),
        # No sum reaches `top_p`, and the search for the first that does gives 0.
        "whole_top_p": fault(
            keeps=lambda ordered, nucleus, p: (
                torch.arange(ordered.shape[1])
                <= (ordered.cumsum(-1) >= p).int().argmax(-1)[:, None]
            )
        ),
    },
}
# Their calls take seconds, so only their own faulty kernels meet them.
LENGTHY = {"flat_rows", "long_context"}


def required(contract):
    return [name for name, edge in edge_cases(contract).items() if edge.required]


def dtypes(contract):
    """A sampler's inputs are float32 whatever its dtype, which its edge cases mostly replace."""
    return shipped(contract).contract.dtypes[: 1 if contract == "top-p-sampling" else None]


@pytest.mark.parametrize("contract", shipped_names())
def test_pytorch_is_right_on_every_required_edge_case(contract):
    adapter = module_of(pytorch_source(contract))
    for dtype in dtypes(contract):
        for name in required(contract):
            assert fault_of(contract, adapter, name, dtype) is None, name


@pytest.mark.parametrize("contract", HONEST)
def test_a_kernel_that_only_rounds_is_never_accused(contract):
    for dtype in dtypes(contract):
        for name in required(contract):
            assert fault_of(contract, HONEST[contract], name, dtype, seed=1) is None, name


@pytest.mark.parametrize("contract", shipped_names())
def test_each_edge_case_has_a_faulty_kernel(contract):
    assert FAULTS.get(contract, {}).keys() == edge_cases(contract).keys() - COMMON.keys()


@pytest.mark.parametrize(("contract", "name"), [(c, name) for c in FAULTS for name in FAULTS[c]])
def test_an_edge_case_catches_a_fault_that_the_others_miss(contract, name):
    dtype, kernel, options, also = FAULTS[contract][name]
    kernel = kernel or partial(HONEST[contract], **options)
    tried = {USUAL, name} | {*required(contract)} - LENGTHY
    assert {one for one in tried if fault_of(contract, kernel, one, dtype)} == {name, *also}


def rmsnorm_with_fault(name, x, weight, eps):
    rows, hidden = x.shape
    match name:
        case "odd_sizes":
            return k.rmsnorm(x, weight, eps) * (torch.arange(hidden) < hidden // 8 * 8)
        case "strided_rows" if x.stride(1) == 1:
            x = x.as_strided(x.shape, (hidden, 1))
        case "transposed" if x.stride(1) > 1:
            x = x.as_strided(x.shape, (hidden, 1))
        case "no_rows":
            x = F.pad(x, (0, 0, 0, max(1 - rows, 0)))
        case "repeatable_bits" if rows > 200:
            eps *= 1 + 100 * float(torch.rand(1))
        case "batch_invariant" if rows == 1:
            return F.rms_norm(x, weight.shape, weight, eps)
        case "over_2_31_elements":
            x = x.flatten()[torch.arange(x.numel()) % INT32_ELEMENTS].view(x.shape)
    return k.rmsnorm(x, weight, eps)


# It stands in for 2³¹, and is above the size of every other call.
INT32_ELEMENTS = 2**22
FORWARD = [name for name in COMMON if name not in FOR_TRAINING]


@pytest.mark.parametrize("name", [name for name in FORWARD if name != USUAL])
def test_a_common_edge_case_catches_a_fault_that_the_others_miss(name):
    kernel = partial(rmsnorm_with_fault, name)
    caught = {one for one in FORWARD if fault_of("rmsnorm", kernel, one, "bf16", 0, INT32_ELEMENTS)}
    # Bits that differ between calls differ between batches too.
    assert caught == {name, *["batch_invariant"] * (name == "repeatable_bits")}


@pytest.mark.parametrize("name", ["no_rows", "batch_invariant"])
def test_an_input_that_only_an_option_gives_rows_grows_with_the_batch(name):
    def first_column(x, weight, x_scale, weight_scale):
        assert len(x_scale) == len(x)
        return x[:, :1].float() * x_scale[:, None] * weight_scale

    assert fault_of("gemm-fp8", first_column, name, "bf16", scales="token") is None


@pytest.mark.parametrize("contract", HONEST)
def test_pytorch_takes_the_common_edge_cases_of_every_signature(contract):
    adapter = module_of(pytorch_source(contract))
    for name in {"odd_sizes", "strided_rows", "over_2_31_elements"} & edge_cases(contract).keys():
        assert fault_of(contract, adapter, name, "bf16", int32_elements=2**16) is None, name
