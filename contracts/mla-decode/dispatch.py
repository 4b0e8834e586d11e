# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

# An engine's cache has pages to spare, and so has its table.
SHAPES = {
    "cache": ["pages", "page_size", "latent_dim + rope_dim"],
    "page_table": ["batch", "pages_per_sequence"],
}


def assume_axes(cache, page_table):
    """The lengths may be any that the table has room for."""
    return {"context": page_table.shape[1] * cache.shape[1]}


def run(q, cache, page_table, lengths, scale, latent_dim):
    """Ignore whatever unused entries of the table and unused slots hold, even NaN."""
    page_size = cache.shape[1]
    # A compiler's tensors are of another type, and hold nothing.
    is_real = type(lengths) is torch.Tensor
    if is_real and not (q.is_cuda and torch.cuda.is_current_stream_capturing()):
        page_table = page_table[:, : max(-(-int(lengths.max()) // page_size), 1)]
    used = torch.arange(page_table.shape[1] * page_size, device=q.device) < lengths[:, None]
    pages = page_table.where(used[:, ::page_size], 0)
    keys = cache[pages].flatten(1, 2).where(used[..., None], 0)[:, None]
    values, mask = keys[..., :latent_dim], used[:, None, None]
    return F.scaled_dot_product_attention(q[:, None], keys, values, mask, scale=scale)[:, 0]
