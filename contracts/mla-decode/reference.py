# SPDX-License-Identifier: Apache-2.0
import torch

MAX_GATHERED = 2**28


def static_inputs(batch, context, page_size, device):
    pages = (context + page_size - 1) // page_size
    return {
        "page_table": torch.randperm(batch * pages, device=device).int().view(batch, pages),
        "lengths": torch.full((batch,), context, dtype=torch.int32, device=device),
        # DeepSeek-V3's. It follows from the heads before absorption and from YaRN, and no shape.
        "scale": 0.1352,
    }


def inputs(batch, q_heads, latent_dim, rope_dim, page_size, page_table, scale, dtype, device):
    width = latent_dim + rope_dim
    q = torch.randn(batch, q_heads, width, device=device)
    return {
        # Scores have a deviation of 2. Flatter ones would hide a missing page in the average.
        "q": (2 / (scale * width**0.5) * q).to(dtype),
        "cache": torch.randn(page_table.numel(), page_size, width, dtype=dtype, device=device),
    }


def reference(q, cache, page_table, lengths, scale, latent_dim):
    slots = torch.arange(page_table.shape[1] * cache.shape[1], device=q.device)

    def attend(q, pages, lengths):
        unused = slots >= lengths[:, None, None]
        # An unused slot may hold NaN, which a weight of 0 would not remove.
        keys = cache[pages].flatten(1, 2).masked_fill_(unused.mT, 0).float()
        scores = (q.float() @ keys.mT * scale).masked_fill_(unused, -torch.inf)
        return scores.softmax(-1) @ keys[..., :latent_dim]

    sequences = max(MAX_GATHERED // (len(slots) * q.shape[-1]), 1)
    parts = (x.split(sequences) for x in (q, page_table, lengths))
    return torch.cat(list(map(attend, *parts)))
