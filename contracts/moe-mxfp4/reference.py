# SPDX-License-Identifier: Apache-2.0
import math

import torch

MAX_ELEMENTS = 2**29
# Padding to this many tokens costs less than another batch does.
FEW_TOKENS = 32
BLOCK, LIMIT, ALPHA = 32, 7, 1.702
# The root mean square of e2m1's values.
SPREAD = 2.93


def static_inputs(hidden, intermediate, experts, dtype, device):
    def draw(rows, columns, gain):
        as_bytes = {"dtype": torch.uint8, "device": device}
        pairs = torch.randint(256, (experts, rows, columns // 2), **as_bytes)
        usual = 127 + round(math.log2(gain * columns**-0.5 / SPREAD))
        scale = torch.randint(usual - 1, usual + 2, (experts, rows, columns // BLOCK), **as_bytes)
        return pairs, scale, torch.randn(experts, rows, dtype=dtype, device=device)

    # With this gain, some of the first product's values pass the limit.
    w_gate_up, gate_up_scale, gate_up_bias = draw(2 * intermediate, hidden, gain=3)
    w_down, down_scale, down_bias = draw(hidden, intermediate, gain=1 / 8)
    return {
        "w_gate_up": w_gate_up,
        "w_down": w_down,
        "gate_up_scale": gate_up_scale,
        "down_scale": down_scale,
        "gate_up_bias": gate_up_bias,
        "down_bias": down_bias,
    }


def inputs(tokens, hidden, experts, top_k, routing, dtype, device):
    scores, ids = torch.randn(tokens, experts, device=device).topk(top_k)
    if routing == "skewed":
        # The first to arrive, at these rates, are a draw without replacement.
        rates = 1 / (1 + torch.randperm(experts, device=device))
        waits = torch.empty(tokens, experts, device=device).exponential_() / rates
        ids = waits.topk(top_k, largest=False).indices
    return {
        "x": torch.randn(tokens, hidden, dtype=dtype, device=device),
        "expert_ids": ids.int(),
        "expert_weights": scores.softmax(-1),
    }


def batches(expert_ids, expert_weights, experts, hidden, width):
    """Yield experts of a similar load, with their tokens' shares and rows. Idle ones are left out.

    Each takes as many tokens as the busiest of its batch. Those that it pads with have no share.
    """
    shares = expert_weights.new_zeros(experts, len(expert_ids))
    shares.scatter_(0, expert_ids.long().T, expert_weights.T)
    loads, order = (shares > 0).sum(1).sort(descending=True)
    loads = [load for load in loads.tolist() if load]
    while loads:
        fitting = max(MAX_ELEMENTS // (width * hidden + loads[0] * (width + hidden)), 1)
        count = min(fitting, sum(2 * load > loads[0] or loads[0] <= FEW_TOKENS for load in loads))
        yield order[:count], *shares[order[:count]].topk(loads[0])
        loads, order = loads[count:], order[count:]


def dequantize(pairs, scale):
    """An e2m1 value's bits, moved to their places in e4m3, give that value over 64."""
    bits = torch.stack([pairs << 4, pairs], -1).view(torch.int8)
    # The shift keeps the sign in the top bit, and the mask is 0b10011100.
    values = bits.bitwise_right_shift_(2).bitwise_and_(-100).view(torch.float8_e4m3fn)
    factors = (scale.float() - 127 + 6).exp2()
    return values.float().view(*scale.shape, BLOCK).mul_(factors[..., None]).flatten(2)


def reference(
    x,
    expert_ids,
    expert_weights,
    w_gate_up,
    w_down,
    gate_up_scale,
    down_scale,
    gate_up_bias,
    down_bias,
):
    (experts, width, _), hidden = w_gate_up.shape, x.shape[1]
    y = torch.zeros(x.shape, device=x.device)
    for some, shares, rows in batches(expert_ids, expert_weights, experts, hidden, width):
        both = x[rows].float() @ dequantize(w_gate_up[some], gate_up_scale[some]).mT
        both += gate_up_bias[some, None]
        gate, up = both[..., ::2].clamp(max=LIMIT), both[..., 1::2].clamp(-LIMIT, LIMIT)
        active = gate * (ALPHA * gate).sigmoid() * (up + 1)
        routed = active @ dequantize(w_down[some], down_scale[some]).mT
        routed.add_(down_bias[some, None]).mul_(shares[..., None])
        y.index_add_(0, rows.flatten(), routed.flatten(0, 1))
    return y
