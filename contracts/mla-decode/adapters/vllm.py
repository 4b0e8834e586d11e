# SPDX-License-Identifier: Apache-2.0
import torch
from vllm.vllm_flash_attn import flash_attn_varlen_func


def setup(batch):
    return torch.arange(batch + 1, dtype=torch.int32, device="cuda")


def run(q, cache, page_table, lengths, scale, latent_dim, state):
    # The rotated parts go in as queries and keys, and `q_v` adds its product with the values.
    return flash_attn_varlen_func(
        q[..., latent_dim:],
        cache[:, :, None, latent_dim:],
        cache[:, :, None, :latent_dim],
        q_v=q[..., :latent_dim],
        max_seqlen_q=1,
        cu_seqlens_q=state,
        max_seqlen_k=page_table.shape[1] * cache.shape[1],
        seqused_k=lengths,
        block_table=page_table,
        softmax_scale=scale,
        causal=True,
        fa_version=3,
    )
