# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

OPTIONS = ["scales"]


def dequantize(values, scale, dtype):
    blocks = values.to(dtype).unflatten(2, (scale.shape[2], -1)).unflatten(1, (scale.shape[1], -1))
    return blocks.mul_(scale[:, :, None, :, None]).view(values.shape)


def run(x, expert_ids, expert_weights, w_gate_up, w_down, gate_up_scale, down_scale):
    tokens, top_k = expert_ids.shape
    ids, order = expert_ids.flatten().sort()
    if len(ids) < len(w_down):
        # With so few visits, each gets its own copy of its expert, and the rest are not unpacked.
        used, ends = ids, torch.arange(1, len(ids) + 1, dtype=ids.dtype, device=ids.device)
    else:
        experts = torch.arange(len(w_down), dtype=ids.dtype, device=ids.device)
        used, ends = slice(None), torch.searchsorted(ids, experts, right=True, out_int32=True)
    gate_up = dequantize(w_gate_up[used], gate_up_scale[used], x.dtype)
    gate, up = F.grouped_mm(x[order // top_k], gate_up.mT, offs=ends).chunk(2, -1)
    down = dequantize(w_down[used], down_scale[used], x.dtype)
    routed = F.grouped_mm(F.silu(gate) * up, down.mT, offs=ends)
    places = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
    routed = routed[places].view(tokens, top_k, x.shape[1])
    return torch.bmm(expert_weights.to(x.dtype)[:, None], routed)[:, 0]
