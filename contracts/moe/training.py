# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F


def gradients(grad_y, x, expert_ids, expert_weights, w_gate_up, w_down):
    """One expert at a time. `reference` skips a weight of 0, which still has a gradient."""
    y, grad_x, grad_shares, grad_gate_up, grad_down = (
        torch.zeros(like.shape, device=x.device)
        for like in (x, x, expert_weights, w_gate_up, w_down)
    )
    ids = expert_ids.flatten()
    counts = ids.bincount(minlength=len(w_down)).tolist()
    for expert, visits in enumerate(ids.argsort().split(counts)):
        rows = visits // expert_ids.shape[1]
        parts = x[rows], expert_weights.flatten()[visits], w_gate_up[expert], w_down[expert]
        tokens, shares, gate_up, down = leaves = [one.float().requires_grad_() for one in parts]
        gate, up = (tokens @ gate_up.T).chunk(2, -1)
        routed = (F.silu(gate) * up) @ down.T * shares[:, None]
        found = torch.autograd.grad(routed, leaves, grad_y[rows].float())
        y.index_add_(0, rows, routed.detach())
        grad_x.index_add_(0, rows, found[0])
        grad_shares.view(-1)[visits], grad_gate_up[expert], grad_down[expert] = found[1:]
    return y, grad_x, grad_shares, grad_gate_up, grad_down
