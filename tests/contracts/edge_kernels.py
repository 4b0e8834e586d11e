"""Kernels that round as good GPU kernels do. Each option's other values put one fault into them."""

import math

import torch
import torch.nn.functional as F

LOG2_E = math.log2(math.e)


def same(value):
    return value


def through_fp16(tensor):
    return tensor.half().float()


def scaled_by_row(tensor):
    """Divide each row by its largest value and multiply it back, as dynamic quantisation does."""
    largest = tensor.abs().amax(-1, keepdim=True)
    return tensor / largest * largest


def online(scores, values=None, *, start=-math.inf, guard=True, tile=4096, rule=torch.maximum):
    """Return the maximum, the mass and the weighted values, by tiles, for scores in base 2."""
    top, mass, total = torch.full_like(scores[..., :1], start), 0, 0
    for first in range(0, scores.shape[-1], tile):
        part = scores[..., first : first + tile]
        new = rule(top, part.amax(-1, keepdim=True))
        base = new.nan_to_num(neginf=0) if guard else new
        weights, kept = (part - base).exp2(), (top - base).exp2()
        top, mass = new, mass * kept + weights.sum(-1, keepdim=True)
        if values is not None:
            rounded = weights.to(values.dtype).float()
            total = total * kept + rounded @ values[..., first : first + tile, :].float()
    return top, mass, total


def first_tiles_maximum(top, tile_top):
    return tile_top.where(top == -math.inf, top)


def softmax(logits, load=same, backwards=False, **options):
    scores = load(logits.float()) * LOG2_E
    top, mass, _ = online(scores.flip(-1) if backwards else scores, **options)
    return (scores - top).exp2() / mass


def softmax_with_fallback(logits):
    """The maximum starts at 0, and a row with no mass becomes uniform."""
    return softmax(logits, start=0).nan_to_num(1 / logits.shape[1])


def cross_entropy(logits, labels, backwards=False, ignored=-100, most=math.inf, **options):
    scores = logits.float() * LOG2_E
    top, mass, _ = online(scores.flip(-1) if backwards else scores, **options)
    loss = (top + mass.log2()) / LOG2_E - logits.gather(1, labels[:, None])
    return loss[:, 0].where(labels != ignored, 0).clamp(max=most)


def linear_loss(
    x, weight, labels, least_counted=1, first_label=0, summed=same, top=same, most=math.inf
):
    logits, means = x.float() @ weight.float().T, []
    largest = top(summed(logits).amax(-1))
    sums = (summed(logits) - largest[:, None]).exp().sum(-1).log() + largest
    losses = (sums - logits.gather(1, labels.clamp(min=0)[:, None])[:, 0]).clamp(max=most)
    for chunk, own in zip(losses.split(128), labels.split(128), strict=True):
        if (count := (own >= first_label).sum()) >= least_counted:
            means.append(chunk[own >= first_label].mean() * count)
    return sum(means) / (labels >= 0).sum()


def hide(scores, hidden):
    return scores.masked_fill(hidden, -math.inf)


def attend(q, k, v, hidden, sinks=None, hider=hide, load=same, leak=0, used_sinks=same, **options):
    """The scaled queries and the weights are rounded to 16 bits."""
    scaled = (q.float() * (LOG2_E / math.sqrt(q.shape[-1]))).to(q.dtype).float()
    scores = hider(scaled @ k.float().mT, hidden)
    top, mass, total = online(scores, load(v).to(v.dtype), **{"tile": 128} | options)
    if sinks is not None:
        mass = mass + (used_sinks(sinks) * LOG2_E - top).exp2()
    return total / mass + (leak * hidden.float() @ v.float() if leak else 0)


def prefill(
    q,
    k,
    v,
    window=0,
    sinks=None,
    mask="causal",
    starts=None,
    shortest=1,
    used_window=same,
    used_starts=same,
    has_prefix=True,
    is_causal=False,
    **options,
):
    shape, group = (*q.shape[:3], -1), q.shape[2] // k.shape[2]
    if starts is not None:
        q, k, v = (one.flatten(0, 1)[None] for one in (q, k, v))
    tokens, keys = q.shape[1], torch.arange(k.shape[1])
    ages = (keys[-tokens:] if has_prefix else keys[:tokens])[:, None] - keys
    hidden = (ages < 0) & (is_causal or mask == "causal")
    if window:
        hidden |= ages >= used_window(window)
    if starts is not None:
        prompts = torch.bucketize(keys, used_starts(starts), right=True)
        hidden |= prompts[:, None] != prompts
    k, v = (one.transpose(1, 2).repeat_interleave(group, 1) for one in (k, v))
    sinks = None if sinks is None else sinks[:, None, None]
    output = attend(q.transpose(1, 2), k, v, hidden, sinks, **options).transpose(1, 2)
    return output.reshape(shape) * (len(keys) >= shortest)


def decode(
    q,
    k_cache,
    v_cache,
    page_table,
    lengths,
    window=0,
    sinks=None,
    k_scale=1,
    v_scale=1,
    count=same,
    clears=True,
    used_window=same,
    widen=same,
    **options,
):
    if k_cache.dtype != q.dtype:
        k_cache, v_cache = (widen(cache.to(q.dtype)) for cache in (k_cache, v_cache))
    k, v = (cache[page_table].flatten(1, 2).transpose(1, 2) for cache in (k_cache, v_cache))
    ages = count(lengths)[:, None, None, None] - 1 - torch.arange(k.shape[2])
    v = v.masked_fill(ages.mT < 0, 0) if clears else v
    hidden = (ages < 0) | (ages >= (used_window(window) if window else math.inf))
    sinks = None if sinks is None else sinks.view(k.shape[1], -1, 1)
    queries = q.unflatten(1, (k.shape[1], -1)) * k_scale
    return attend(queries, k, v, hidden, sinks, **options).flatten(1, 2) * v_scale


def decode_by_owner(q, k_cache, v_cache, page_table, lengths, **options):
    """Each page is taken to belong to one sequence."""
    sequences = torch.arange(len(q))[:, None].expand_as(page_table)
    owners = torch.zeros(len(k_cache), dtype=torch.long).index_put_((page_table,), sequences)
    foreign = (owners[page_table] != sequences).repeat_interleave(k_cache.shape[1], 1)

    def mask(scores, unused):
        return hide(scores, unused | foreign[:, None, None])

    return decode(q, k_cache, v_cache, page_table, lengths, hider=mask, **options)


def mla_decode(
    q, cache, page_table, lengths, scale, latent_dim, used_scale=same, paged=decode, **options
):
    scaled = (q.float() * used_scale(scale) * math.sqrt(q.shape[-1])).to(q.dtype)
    keys = cache[:, :, None]
    return paged(scaled, keys, keys[..., :latent_dim], page_table, lengths, **options)


def cache_write(k, v, k_cache, v_cache, slots, k_scale=0, v_scale=0, **options):
    sides = (k, k_cache, slots, k_scale), (v, v_cache, slots, v_scale)
    return tuple(_written(*side, **options) for side in sides)


def _written(
    x,
    cache,
    slots,
    scale,
    is_real=lambda s: s >= 0,
    load=same,
    most=448,
    used_scale=same,
    skips_in_fp8=True,
):
    x, rows, real = load(x.float()), cache.flatten(0, 1).float(), is_real(slots)
    if scale:
        real |= not skips_in_fp8
        x = (x / used_scale(scale)).clamp(-most, most)
        x = x.where(x.abs() <= 448, math.nan)
    rows[slots[real]] = x[real]
    return rows.view(cache.shape)


def delta_rule(q, k, v, g, beta, state, decay=torch.exp, load=same, used_beta=same, start=same):
    """It goes token by token, and rounds the state before each product."""
    q, k = (x.repeat_interleave(v.shape[2] // x.shape[2], 2).float()[..., None] for x in (q, k))
    state, kept, beta, outputs = start(state), decay(g), used_beta(beta), []
    for token in range(v.shape[1]):
        state = state * kept[:, token, :, None, None]
        error = load(v[:, token, :, :, None].float()) - state.to(v.dtype).float() @ k[:, token]
        state.addcmul_(beta[:, token, :, None, None] * error, k[:, token].mT)
        outputs.append(state @ q[:, token])
    return torch.stack(outputs, 1)[..., 0] / math.sqrt(v.shape[-1]), state


def decay_by_division(g):
    so_far = g.cumsum(1).exp()
    return so_far / F.pad(so_far, (0, 0, 1, -1), value=1)


def mean_square(x):
    return x.square().mean(-1, keepdim=True)


def variance(x):
    return x.var(-1, correction=0, keepdim=True)


def one_pass_variance(x):
    return mean_square(x) - x.mean(-1, keepdim=True) ** 2


def norm(x, weight, eps, shift=0, moment=mean_square, load=same, used_eps=same, used_weight=same):
    """The normalised row is rounded before it is weighted, as in Llama."""
    wide = load(x.float())
    factor = torch.rsqrt(moment(wide) + used_eps(eps))
    return (wide * factor - shift * factor).to(x.dtype) * used_weight(weight)


def rmsnorm(x, weight, eps, weighs_first=False, **options):
    if weighs_first:
        return (x * weight) * torch.rsqrt(mean_square(x.float()) + eps)
    return norm(x, weight, eps, **options)


def fused_add_rmsnorm(x, residual, weight, eps, **options):
    return rmsnorm(x + residual, weight, eps, **options), x + residual


def layernorm(x, weight, bias, eps, weighs_first=False, **options):
    mean = x.float().mean(-1, keepdim=True)
    if weighs_first:
        return ((x - mean).to(x.dtype) * weight) * torch.rsqrt(variance(x.float()) + eps) + bias
    return norm(x, weight, eps, mean, **{"moment": variance} | options) + bias


def gemm(x, weight, load=same, load_weight=same, splits=8, sum_dtype=torch.float32):
    """It splits k, and rounds each part's sum."""
    parts = load(x.float()).chunk(splits, 1), load_weight(weight.float()).chunk(splits, 1)
    total = torch.zeros(len(x), len(weight), dtype=sum_dtype)
    for left, right in zip(*parts, strict=True):
        total += (left @ right.T).to(x.dtype)
    return total


def gemm_fp8(x, weight, x_scale, weight_scale, load=same, scale=same):
    """Its sums are cut to 14 bits after each 32 terms, as in fast accumulation."""
    total = torch.zeros(len(x), len(weight))
    for left, right in zip(load(x.float()).split(32, 1), weight.float().split(32, 1), strict=True):
        total = ((total + left @ right.T).view(torch.int32) & -1024).view(total.dtype)
    return total * scale(x_scale)[:, None] * scale(weight_scale)


def silu_and_mul(x, silu=F.silu, load=same):
    gate, up = x.float().chunk(2, -1)
    return silu(gate).to(x.dtype) * load(up)


def gelu_and_mul(x, tanh=torch.tanh, load=same):
    gate, up = x.float().chunk(2, -1)
    gelu = gate / 2 * (1 + tanh(math.sqrt(2 / math.pi) * (gate + 0.044715 * gate**3)))
    return gelu.to(x.dtype) * load(up)


def rope(q, k, positions, cos, sin, cache, place=same, angles=same, load=same):
    cos, sin = angles(cache)[place(positions), None].to(q.dtype).chunk(2, -1)

    def rotate(x):
        first, second = load(x).to(x.dtype).chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    return rotate(q), rotate(k)


def llama_angles(cache):
    frequencies = 500_000.0 ** -(torch.arange(0, cache.shape[1], 2) / cache.shape[1])
    angles = torch.arange(len(cache))[:, None] * frequencies
    return torch.cat([angles.cos(), angles.sin()], -1) * cache[0].norm() / (len(frequencies) ** 0.5)


def unit_angles(cache):
    cos, sin = cache.chunk(2, -1)
    return cache / cos.hypot(sin).repeat(1, 2)


def moe(
    x,
    ids,
    weights,
    w_gate_up,
    w_down,
    shares=same,
    load=same,
    between=same,
    silu=F.silu,
    expert_at=None,
):
    """It rounds after each product, and adds the experts' outputs in 16 bits."""
    y, weights, visited = torch.zeros_like(x), shares(weights), ids.unique().tolist()
    for place, expert in enumerate(visited):
        rows, slots = (ids == expert).nonzero().T
        used = expert_at(place, visited) if expert_at else expert
        gate, up = (load(x[rows].float()) @ w_gate_up[used].float().T).to(x.dtype).chunk(2, -1)
        active = silu(gate.float()).to(x.dtype) * up
        output = (between(active.float()) @ w_down[used].float().T).to(x.dtype)
        y[rows] += output * weights[rows, slots, None].to(x.dtype)
    return y


def top_p(
    probabilities,
    top_p,
    top_k=None,
    used_p=same,
    rescales=True,
    vocab=None,
    rand=torch.rand,
    keeps=None,
):
    # Sorting only the tokens that have mass keeps the tests quick.
    tokens = (probabilities[:, :vocab].amax(0) > 0).nonzero()[:, 0]
    ordered, order = probabilities[:, tokens].sort(descending=True)
    ordered, p = ordered[:, :top_k], used_p(top_p)
    if top_k and rescales:
        ordered = ordered / ordered.sum(-1, keepdim=True)
    nucleus = ordered.cumsum(-1) - ordered < p
    kept = (ordered * (keeps(ordered, nucleus, p) if keeps else nucleus)).cumsum(-1)
    places = torch.searchsorted(kept, rand(len(kept), 1) * kept[:, -1:])
    return tokens[order.gather(1, places)[:, 0]] * (kept[:, -1] > 0)


HONEST = {
    "attention-decode": decode,
    "attention-prefill": prefill,
    "cross-entropy": cross_entropy,
    "fused-add-rmsnorm": fused_add_rmsnorm,
    "gated-delta-rule": delta_rule,
    "gelu-and-mul": gelu_and_mul,
    "gemm": gemm,
    "gemm-fp8": gemm_fp8,
    "kv-cache-write": cache_write,
    "layernorm": layernorm,
    "mla-decode": mla_decode,
    "moe": moe,
    "rmsnorm": rmsnorm,
    "rope": rope,
    "silu-and-mul": silu_and_mul,
    "softmax": softmax,
    "top-p-sampling": top_p,
}
