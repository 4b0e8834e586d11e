# SPDX-License-Identifier: Apache-2.0
import torch
from vllm.vllm_flash_attn import flash_attn_varlen_func


def setup(batch):
    return torch.arange(batch + 1, dtype=torch.int32, device="cuda")


def run(q, k_cache, v_cache, page_table, lengths, state):
    # Each call shares out its work on the GPU, so the lengths may change between calls.
    return flash_attn_varlen_func(
        q,
        k_cache,
        v_cache,
        max_seqlen_q=1,
        cu_seqlens_q=state,
        max_seqlen_k=page_table.shape[1] * k_cache.shape[1],
        seqused_k=lengths,
        block_table=page_table,
        causal=True,
        fa_version=3,
    )
