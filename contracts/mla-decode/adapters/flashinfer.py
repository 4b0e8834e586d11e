# SPDX-License-Identifier: Apache-2.0
from functools import cache

import torch
from flashinfer.mla import BatchMLAPagedAttentionWrapper


@cache
def workspace(device):
    return torch.zeros(128 * 2**20, dtype=torch.uint8, device=device)


def setup(page_table, lengths, scale, q_heads, latent_dim, rope_dim, page_size, dtype):
    starts = torch.arange(len(lengths) + 1, dtype=torch.int32, device=lengths.device)
    wrapper = BatchMLAPagedAttentionWrapper(workspace(lengths.device))
    wrapper.plan(
        qo_indptr=starts,
        kv_indptr=starts * page_table.shape[1],
        kv_indices=page_table.flatten(),
        kv_len_arr=lengths,
        num_heads=q_heads,
        head_dim_ckv=latent_dim,
        head_dim_kpe=rope_dim,
        page_size=page_size,
        causal=False,
        sm_scale=scale,
        q_data_type=dtype,
        kv_data_type=dtype,
    )
    return wrapper


def run(q, cache, page_table, lengths, scale, latent_dim, state):
    widths = latent_dim, q.shape[-1] - latent_dim
    return state.run(*q.split(widths, -1), *cache.split(widths, -1))
