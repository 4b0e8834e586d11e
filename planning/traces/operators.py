"""Says which of a plan's operations a call of one of PyTorch's operators is, from its arguments."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from contests.contract import MAX_SIZE
from runner.spec import Json

# As the profiler spells them.
DTYPES = {"c10::BFloat16": "bf16", "c10::Half": "fp16", "float": "fp32"}
FP8 = "c10::Float8_e4m3fn"
BIAS = "The contract adds no bias."


class Operator(NamedTuple):
    """The calls that share a row. Without an `operation`, `note` may say why it has none."""

    name: str
    operation: str = ""
    sizes: tuple[tuple[str, int | str], ...] = ()
    dtype: str = ""
    note: str = ""


class _Argument(NamedTuple):
    shape: list[int]
    type: str
    # Empty if the trace does not say.
    strides: list[int]
    # The text of a number, a flag or a list of them.
    value: str


@dataclass
class _Match:
    operation: str
    sizes: Json
    # The argument that has the case's dtype.
    type: str
    note: str = ""


class _NoMatch(Exception):
    """Says how a call differs from the operation that is nearest to it."""


def operator_of(name: str, recorded: Json) -> Operator:
    """`recorded` is the event's `args`."""
    shapes = recorded.get("Input Dims") or recorded.get("Input dims")
    if name not in MATCHERS:
        return Operator(name)
    if not shapes:
        return Operator(name, note="Its shapes were not recorded. Profile with record_shapes=True.")
    try:
        strides = recorded.get("Input Strides") or [[]] * len(shapes)
        values = recorded.get("Concrete Inputs") or [""] * len(shapes)
        arguments = zip(shapes, recorded["Input type"], strides, values, strict=True)
        found = MATCHERS[name](*map(_Argument._make, arguments))
        if found.type not in DTYPES:
            raise _NoMatch("No contract takes its dtype.")
        sizes = [size for size in found.sizes.values() if not isinstance(size, str)]
        if not all(type(size) is int and 1 <= size <= MAX_SIZE for size in sizes):
            raise _NoMatch("A tensor of it is empty, or larger than any case.")
    except _NoMatch as difference:
        return Operator(name, note=str(difference))
    except (TypeError, ValueError, LookupError):
        return Operator(name, note="The trace records its arguments in an unknown way.")
    return Operator(name, found.operation, (*found.sizes.items(),), DTYPES[found.type], found.note)


def _linear(x: _Argument, weight: _Argument, bias: _Argument) -> _Match:
    outputs, inputs = weight.shape if len(weight.shape) == 2 else (1, *weight.shape)
    sizes = {"tokens": math.prod(x.shape[:-1]), "inputs": inputs, "outputs": outputs}
    return _Match("linear", sizes, x.type, BIAS if bias.shape else "")


def _product(left: _Argument, right: _Argument, *_: _Argument) -> _Match:
    (tokens, inputs), (_inputs, outputs) = left.shape, right.shape
    if inputs > 1 and left.strides and (left.strides[1], right.strides[0]) != (1, 1):
        raise _NoMatch("Its operands are laid out otherwise than a linear layer's.")
    return _Match("linear", {"tokens": tokens, "inputs": inputs, "outputs": outputs}, left.type)


def _product_and_bias(_bias: _Argument, left: _Argument, right: _Argument, *_: _Argument) -> _Match:
    found = _product(left, right)
    return _Match(found.operation, found.sizes, found.type, BIAS)


def _fp8_product(
    left: _Argument, right: _Argument, left_scale: _Argument, *others: _Argument
) -> _Match:
    sizes, scales = _product(left, right).sizes, math.prod(left_scale.shape)
    if {left.type, right.type} != {FP8} or scales not in (1, sizes["tokens"]):
        raise _NoMatch("It is not on e4m3 with a scale for each tensor or token.")
    right_scale, bias, _result_scale, output_dtype, *_ = others
    # The numbers of PyTorch's dtypes.
    output = {"5": "c10::Half", "15": "c10::BFloat16"}.get(output_dtype.value, "")
    sizes |= {"scales": "token"} if scales * math.prod(right_scale.shape) > 1 else {}
    return _Match("linear_fp8", sizes, output, BIAS if bias.shape else "")


def _norm(operation: str) -> Callable[..., _Match]:
    def match(x: _Argument, normalized: _Argument, weight: _Argument, *_: _Argument) -> _Match:
        dimensions = len(weight.shape) or normalized.value.count(",") + 1
        rows, row = x.shape[:-dimensions], x.shape[-dimensions:]
        sizes = {"tokens": math.prod(rows), "hidden": math.prod(row)}
        return _Match(operation, sizes, x.type, "" if weight.shape else "The contract has weights.")

    return match


def _softmax(x: _Argument, dimension: _Argument, *_: _Argument) -> _Match:
    if dimension.value not in ("-1", str(len(x.shape) - 1)):
        raise _NoMatch("It is not known to be over the last dimension.")
    return _Match("row_softmax", {"tokens": math.prod(x.shape[:-1]), "scores": x.shape[-1]}, x.type)


def _cross_entropy(
    logits: _Argument, labels: _Argument, weight: _Argument, *others: _Argument
) -> _Match:
    is_smoothed = float(others[-1].value or 0)
    if (len(logits.shape), len(labels.shape)) != (2, 1) or weight.shape or is_smoothed:
        raise _NoMatch("It is not of one plain label for each row.")
    sizes = {"tokens": logits.shape[0], "vocab": logits.shape[1]}
    return _Match("cross_entropy", sizes, logits.type, "The contract does not reduce the losses.")


def _attention(
    q: _Argument, k: _Argument, v: _Argument, mask: _Argument, dropout: _Argument, causal: _Argument
) -> _Match:
    if mask.shape or float(dropout.value or 0):
        raise _NoMatch("It has a mask of its own, or dropout.")
    if causal.value not in ("True", "False"):
        raise _NoMatch("The trace does not say whether it is causal.")
    if len(q.shape) != 4 or q.shape[0] != k.shape[0]:
        raise _NoMatch("Its tensors are not [batch, heads, tokens, head_dim].")
    (batch, q_heads, tokens, head_dim), (_, kv_heads, keys, _) = q.shape, k.shape
    if keys < tokens or (keys > tokens and causal.value == "True"):
        raise _NoMatch("Its keys are fewer than its queries, or its causal mask hides some.")
    sizes: Json = {"batch": batch, "tokens": tokens, "q_heads": q_heads, "kv_heads": kv_heads}
    sizes["head_dim"] = head_dim
    sizes |= {"mask": "none"} if causal.value == "False" else {}
    sizes |= {"prefix": keys - tokens} if keys > tokens else {}
    sizes |= {"value_dim": v.shape[-1]} if v.shape[-1] != head_dim else {}
    return _Match("prefill_attention", sizes, q.type)


def _fused_attention(mask: int | None, dropout: int, causal: int) -> Callable[..., _Match]:
    """Each back end, as compiled code calls it, has those arguments at other positions."""
    absent = _Argument([], "", [], "")
    return lambda *given: _attention(
        given[0], given[1], given[2], given[mask] if mask else absent, given[dropout], given[causal]
    )


MATCHERS: dict[str, Callable[..., _Match]] = {
    "aten::linear": _linear,
    "aten::mm": _product,
    "aten::addmm": _product_and_bias,
    "aten::_scaled_mm": _fp8_product,
    "aten::layer_norm": _norm("layer_norm"),
    "aten::native_layer_norm": _norm("layer_norm"),
    "aten::rms_norm": _norm("rms_norm"),
    "aten::_fused_rms_norm": _norm("rms_norm"),
    "aten::_softmax": _softmax,
    "aten::cross_entropy_loss": _cross_entropy,
    "aten::scaled_dot_product_attention": _fused_attention(3, 4, 5),
    "aten::_scaled_dot_product_flash_attention": _fused_attention(None, 3, 4),
    "aten::_scaled_dot_product_flash_attention_for_cpu": _fused_attention(5, 3, 4),
    "aten::_scaled_dot_product_efficient_attention": _fused_attention(3, 5, 6),
    "aten::_scaled_dot_product_cudnn_attention": _fused_attention(3, 5, 6),
}
