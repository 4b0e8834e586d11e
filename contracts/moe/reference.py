# SPDX-License-Identifier: Apache-2.0
import torch

MAX_ELEMENTS = 2**29
# Padding to this many tokens costs less than another batch does.
FEW_TOKENS = 32


def static_inputs(hidden, intermediate, experts, dtype, device):
    def draw(rows, columns):
        return torch.randn(experts, rows, columns, dtype=dtype, device=device).mul_(columns**-0.5)

    return {"w_gate_up": draw(2 * intermediate, hidden), "w_down": draw(hidden, intermediate)}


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


def reference(x, expert_ids, expert_weights, w_gate_up, w_down):
    experts, width, hidden = w_gate_up.shape
    y = torch.zeros(x.shape, device=x.device)
    for some, shares, rows in batches(expert_ids, expert_weights, experts, hidden, width):
        gate, up = (x[rows].float() @ w_gate_up[some].float().mT).chunk(2, -1)
        active = gate * gate.sigmoid() * up * shares[..., None]
        y.index_add_(0, rows.flatten(), (active @ w_down[some].float().mT).flatten(0, 1))
    return y
