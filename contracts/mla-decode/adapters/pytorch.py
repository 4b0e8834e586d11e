# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F


def run(q, cache, page_table, lengths, scale, latent_dim):
    # SDPA cannot read pages, so each call gathers them. The heads stand in for tokens.
    keys = cache.index_select(0, page_table.flatten())
    keys = keys.view(len(q), 1, page_table.shape[1] * cache.shape[1], cache.shape[2])
    used = torch.arange(keys.shape[2], device=q.device) < lengths[:, None, None, None]
    values = keys[..., :latent_dim]
    return F.scaled_dot_product_attention(q[:, None], keys, values, used, scale=scale)[:, 0]
