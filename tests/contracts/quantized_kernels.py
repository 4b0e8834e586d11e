"""As `edge_kernels`, for the quantized and expert contracts. None uses a reference's code."""

import math

import torch
import torch.nn.functional as F

from tests.contracts.edge_kernels import gemm, moe, same

FP8, BLOCK = torch.float8_e4m3fn, 128
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def gemm_fp8_block(x, weight, x_scale, weight_scale, load=same, scale=same, keep=same):
    """Each block's sum is cut to 14 bits, as in fast accumulation, and is then scaled."""
    total = 0
    blocks = zip(load(x.float()).split(BLOCK, 1), weight.float().split(BLOCK, 1), strict=True)
    for place, (left, right) in enumerate(blocks):
        part = ((left @ right.T).view(torch.int32) & -1024).view(torch.float32)
        columns = scale(weight_scale)[torch.arange(len(weight)) // BLOCK, place]
        total = keep(total + part * scale(x_scale)[place, :, None] * columns)
    return total


def gemm_int4(x, weight, scales, scale=same, **options):
    """Each scaled weight is rounded to 16 bits."""
    values = (weight[..., None] >> torch.arange(0, 32, 4) & 15) - 8
    scaled = values.view(*scales.shape, -1) * scale(scales)[..., None]
    return gemm(x, scaled.flatten(1), **options)


def largest_magnitude(groups):
    return groups.abs().amax(-1)


def quantize_fp8(x, scales="token", load=same, largest=largest_magnitude, floors=None):
    """It multiplies by the inverse of a scale. `floors` replace 1e-10 for some kinds of scale."""
    width = {"token": x.shape[1], "tensor": x.numel(), "block": BLOCK}[scales]
    groups = load(x.float()).reshape(1 if scales == "tensor" else len(x), -1, width)
    scale = largest(groups).clamp(min=(floors or {}).get(scales, 1e-10)) / 448
    q = (groups * scale.reciprocal()[..., None]).clamp(-448, 448)
    return q.to(FP8).view(x.shape), scale.T


def through_fp8(rows, used_scale=same, floor=1e-10):
    scale = used_scale(rows.abs().amax(-1, keepdim=True).clamp(min=floor) / 448)
    return (rows / scale).clamp(-448, 448).to(FP8).float() * scale


def moe_fp8(x, ids, weights, w_gate_up, w_down, gate_up_scale, down_scale, **options):
    """It rounds each token, and each expert's activation, to e4m3."""

    def widened(values, scale):
        return values.float() * F.interpolate(scale[None], values.shape[1:], mode="nearest")[0]

    wide = widened(w_gate_up, gate_up_scale), widened(w_down, down_scale)
    return moe(x, ids, weights, *wide, **{"load": through_fp8, "between": through_fp8} | options)


def moe_mxfp4(x, ids, weights, *stored, shares=same, load=same, scale=same, expert_at=None):
    """It rounds after each product, and adds the experts' outputs in 16 bits."""

    def product(rows, expert, pairs, exponents, bias):
        values = torch.stack(
            [E2M1[pairs[expert].long() % 16], E2M1[pairs[expert].long() // 16]], -1
        )
        factors = scale(2.0 ** (exponents[expert].float() - 127)).repeat_interleave(32, 1)
        return (rows.float() @ (values.flatten(1) * factors).T + bias[expert]).to(x.dtype)

    y, weights, visited = torch.zeros_like(x), shares(weights), ids.unique().tolist()
    for place, expert in enumerate(visited):
        rows, slots = (ids == expert).nonzero().T
        used = expert_at(place, visited) if expert_at else expert
        gate, up = product(load(x[rows]), used, *stored[::2]).unflatten(1, (-1, 2)).unbind(-1)
        gate = gate.clamp(max=7)
        active = F.silu(1.702 * gate.float()) / 1.702 * (up.clamp(-7, 7) + 1)
        output = product(active.to(x.dtype), used, *stored[1::2])
        y[rows] += output * weights[rows, slots, None].to(x.dtype)
    return y


def best_by_sorting(ratings, count):
    return ratings.argsort(descending=True, stable=True)[:, :count]


def best_by_value(ratings, count):
    """It finds the best values, and then the first expert that has each."""
    return (ratings[:, None] == ratings.topk(count).values[..., None]).int().argmax(-1)


def best_by_zeroing(ratings, count):
    """It takes the best of the scores again and again, and puts a 0 in its place."""
    scores, ids = ratings.softmax(-1), []
    for _ in range(count):
        ids.append(scores.argmax(-1, keepdim=True))
        scores.scatter_(1, ids[-1], 0)
    return torch.cat(ids, 1)


def moe_routing(
    logits,
    top_k,
    bias=None,
    groups=1,
    top_groups=1,
    top=same,
    hidden=-math.inf,
    best=None,
    sigmoid=lambda x: 0.5 * (0.5 * x).tanh() + 0.5,
    rated=same,
):
    """Its weights are rounded to the logits' dtype."""
    wide, best = logits.float(), best or best_by_sorting
    if bias is None:
        ratings, scores = wide, (wide - top(wide.amax(-1, keepdim=True))).exp()
    else:
        scores = sigmoid(wide)
        by_group = rated(scores + bias).view(len(wide), groups, -1)
        places = by_group.sort().values[..., -2:].sum(-1).argsort(descending=True).argsort()
        ratings = by_group.masked_fill(places[..., None] >= top_groups, hidden).flatten(1)
    ids = best(ratings, top_k)
    return F.normalize(scores.gather(1, ids), p=1).to(logits.dtype).float(), ids.int()


HONEST = {
    "gemm-fp8-block": gemm_fp8_block,
    "gemm-int4": gemm_int4,
    "moe-fp8": moe_fp8,
    "moe-mxfp4": moe_mxfp4,
    "moe-routing": moe_routing,
    "quantize-fp8": quantize_fp8,
}
