# SPDX-License-Identifier: Apache-2.0
import math

import torch
import torch.nn.functional as F

MAX_GATHERED = 2**28


def static_inputs(batch, context, q_heads, page_size, lengths, window, sinks, cache, device):
    pages = (context + page_size - 1) // page_size
    static = {
        "page_table": torch.randperm(batch * pages, device=device).int().view(batch, pages),
        "lengths": torch.full((batch,), context, dtype=torch.int32, device=device),
    }
    if lengths == "mixed":
        # The lengths rise in even steps, and are shuffled.
        steps = 1 + torch.randperm(batch, device=device)
        static["lengths"] = ((context * steps + batch - 1) // batch).int()
    if sinks == "learned":
        # They take a share that shows. Checkpoints keep them in bfloat16.
        drawn = math.log(min(window or context, context)) + 2 * torch.rand(q_heads, device=device)
        static["sinks"] = drawn.bfloat16().float()
    if cache == "fp8":
        static |= {"k_scale": 0.05, "v_scale": 0.03}
    return static


def inputs(
    batch, q_heads, kv_heads, head_dim, page_size, page_table, k_scale, v_scale, dtype, device
):
    def draw_cache(scale):
        shape = (page_table.numel(), page_size, kv_heads, head_dim)
        drawn = torch.randn(shape, dtype=dtype, device=device)
        return drawn.div_(scale).to(torch.float8_e4m3fn) if scale else drawn

    return {
        # Scores have a deviation of 2. Flatter ones would hide a missing page in the average.
        "q": 2 * torch.randn(batch, q_heads, head_dim, dtype=dtype, device=device),
        "k_cache": draw_cache(k_scale),
        "v_cache": draw_cache(v_scale),
    }


def reference(q, k_cache, v_cache, page_table, lengths, window=0, sinks=None, k_scale=1, v_scale=1):
    _, page_size, kv_heads, head_dim = k_cache.shape
    slots = page_table.shape[1] * page_size
    seen = min(window or slots, slots)
    heads = torch.arange(kv_heads, device=q.device)[:, None]
    caches = k_cache.flatten(0, 2), v_cache.flatten(0, 2)

    def attend(q, page_table, lengths):
        # Only used slots are read, since others may hold NaN. Positions before 0 are masked.
        latest = lengths[:, None] + torch.arange(-seen, 0, device=q.device)
        positions = latest.clamp(min=0)
        pages, places = page_table.gather(1, positions // page_size), positions % page_size
        rows = (pages.long() * page_size + places)[:, None] * kv_heads + heads
        k, v = (F.embedding(rows, cache).float() for cache in caches)
        scores = q.float().unflatten(1, (kv_heads, -1)) @ k.mT * (k_scale * head_dim**-0.5)
        scores.masked_fill_(latest[:, None, None] < 0, -torch.inf)
        output = (scores.softmax(-1) @ v).flatten(1, 2) * v_scale
        if sinks is None:
            return output
        return output * (scores.logsumexp(-1).flatten(1) - sinks).sigmoid()[..., None]

    sequences = max(MAX_GATHERED // (seen * kv_heads * head_dim), 1)
    parts = (x.split(sequences) for x in (q, page_table, lengths))
    return torch.cat(list(map(attend, *parts)))
