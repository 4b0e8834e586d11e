# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F


def run(q, cache, page_table, lengths, scale, latent_dim):
    page_size = cache.shape[1]
    positions = torch.arange(page_table.shape[1] * page_size, device=q.device)
    used = positions < lengths[:, None]
    # An unused slot may hold NaN, which a mask would let through. The first token takes its place.
    positions = positions * used
    slots = page_table.gather(1, positions // page_size) * page_size + positions % page_size
    # SDPA cannot read pages, so each call gathers them. The heads stand in for tokens.
    keys = F.embedding(slots, cache.flatten(0, 1))[:, None]
    values, mask = keys[..., :latent_dim], used[:, None, None]
    return F.scaled_dot_product_attention(q[:, None], keys, values, mask, scale=scale)[:, 0]
