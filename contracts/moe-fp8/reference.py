# SPDX-License-Identifier: Apache-2.0
import torch

MAX_ELEMENTS = 2**29
# Padding to this many tokens costs less than another batch does.
FEW_TOKENS = 32
BLOCK = 128
# The spread of the stored values, whose largest is then near the format's 448.
SPREAD = 128


def static_inputs(hidden, intermediate, experts, scales, device):
    def draw(rows, columns):
        values = torch.empty(experts, rows, columns, dtype=torch.bfloat16, device=device)
        values = values.normal_(std=SPREAD).clamp_(-448, 448).to(torch.float8_e4m3fn)
        grids = {"block": (rows // BLOCK, columns // BLOCK), "tensor": (1, 1), "token": (rows, 1)}
        # They differ up to threefold, so a kernel that takes a neighbour's is wrong.
        scale = torch.rand(experts, *grids[scales], device=device).add_(0.5)
        return values, scale.mul_(columns**-0.5 / SPREAD)

    w_gate_up, gate_up_scale = draw(2 * intermediate, hidden)
    w_down, down_scale = draw(hidden, intermediate)
    return {
        "w_gate_up": w_gate_up,
        "w_down": w_down,
        "gate_up_scale": gate_up_scale,
        "down_scale": down_scale,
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


def dequantize(values, scale):
    blocks = values.float().unflatten(2, (scale.shape[2], -1)).unflatten(1, (scale.shape[1], -1))
    return blocks.mul_(scale[:, :, None, :, None]).view(values.shape)


def reference(x, expert_ids, expert_weights, w_gate_up, w_down, gate_up_scale, down_scale):
    experts, width, hidden = w_gate_up.shape
    y = torch.zeros(x.shape, device=x.device)
    for some, shares, rows in batches(expert_ids, expert_weights, experts, hidden, width):
        both = x[rows].float() @ dequantize(w_gate_up[some], gate_up_scale[some]).mT
        gate, up = both.chunk(2, -1)
        active = gate * gate.sigmoid() * up * shares[..., None]
        routed = active @ dequantize(w_down[some], down_scale[some]).mT
        y.index_add_(0, rows.flatten(), routed.flatten(0, 1))
    return y
