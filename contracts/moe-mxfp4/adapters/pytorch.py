# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

BLOCK, LIMIT, ALPHA = 32, 7, 1.702


def dequantize(pairs, scale, dtype):
    """An e2m1 value's bits, moved to their places in e4m3, give that value over 64."""
    bits = torch.stack([pairs << 4, pairs], -1).view(torch.int8)
    # The shift keeps the sign in the top bit, and the mask is 0b10011100.
    values = bits.bitwise_right_shift_(2).bitwise_and_(-100).view(torch.float8_e4m3fn)
    factors = (scale.float() - 127 + 6).exp2().to(dtype)
    return values.to(dtype).view(*scale.shape, BLOCK).mul_(factors[..., None]).flatten(2)


def run(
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
    tokens, top_k = expert_ids.shape
    ids, order = expert_ids.flatten().sort()
    if len(ids) < len(w_down):
        # With so few visits, each gets its own copy of its expert, and the rest are not unpacked.
        used, ends = ids, torch.arange(1, len(ids) + 1, dtype=ids.dtype, device=ids.device)
    else:
        experts = torch.arange(len(w_down), dtype=ids.dtype, device=ids.device)
        used, ends = slice(None), torch.searchsorted(ids, experts, right=True, out_int32=True)
    gate_up = dequantize(w_gate_up[used], gate_up_scale[used], x.dtype)
    both = F.grouped_mm(x[order // top_k], gate_up.mT, offs=ends) + gate_up_bias[ids]
    gate, up = both[:, ::2].clamp(max=LIMIT), both[:, 1::2].clamp(-LIMIT, LIMIT)
    active = gate * (ALPHA * gate).sigmoid() * (up + 1)
    down = dequantize(w_down[used], down_scale[used], x.dtype)
    routed = F.grouped_mm(active, down.mT, offs=ends) + down_bias[ids]
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    routed = routed[places].view(tokens, top_k, x.shape[1])
    return torch.bmm(expert_weights.to(x.dtype)[:, None], routed)[:, 0]
