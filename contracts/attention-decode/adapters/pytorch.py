# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

OPTIONS = ["lengths", "window", "sinks", "cache"]


def setup(page_table, lengths, sinks, window, context, q_heads, kv_heads, page_size, dtype):
    """Return the slots of each sequence's latest tokens, and any bias for their scores."""
    # A sink takes one more place, before the others.
    seen = min(window or context, context) + (sinks is not None)
    latest = lengths[:, None] + torch.arange(-seen, 0, device=lengths.device)
    positions = latest.clamp(min=0)
    slots = page_table.gather(1, positions // page_size) * page_size + positions % page_size
    if sinks is None and bool((latest >= 0).all()):
        return slots, None
    bias = torch.where(latest[:, None] < 0, -torch.inf, 0).to(dtype).repeat(1, q_heads, 1)
    if sinks is not None:
        bias[:, :, 0] = sinks
    return slots, bias.unflatten(1, (kv_heads, -1))


def run(
    q, k_cache, v_cache, page_table, lengths, state, window=0, sinks=None, k_scale=1, v_scale=1
):
    slots, bias = state
    # SDPA cannot read pages, so each call gathers them.
    k, v = (
        F.embedding(slots, cache.flatten(0, 1).flatten(1)).to(q.dtype).unflatten(2, cache.shape[2:])
        for cache in (k_cache, v_cache)
    )
    if sinks is not None:
        k[:, 0] = v[:, 0] = 0
    # The back end that takes a bias has no groups of heads, so there they stand in for tokens.
    queries = q[:, :, None] if bias is None else q.unflatten(1, bias.shape[1:3])
    output = F.scaled_dot_product_attention(
        queries,
        k.transpose(1, 2),
        v.transpose(1, 2),
        bias,
        scale=k_scale * q.shape[-1] ** -0.5,
        enable_gqa=True,
    ).flatten(1, 2)
    return output if v_scale == 1 else output * v_scale
