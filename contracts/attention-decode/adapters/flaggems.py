# SPDX-License-Identifier: Apache-2.0
import flag_gems
import torch

OPTIONS = ["lengths"]


def setup(lengths, batch, context):
    return torch.arange(batch + 1, dtype=torch.int32, device=lengths.device), context


def run(q, k_cache, v_cache, page_table, lengths, state):
    starts, context = state
    return flag_gems.flash_attn_varlen_func(
        q,
        k_cache,
        v_cache,
        max_seqlen_q=1,
        cu_seqlens_q=starts,
        max_seqlen_k=context,
        seqused_k=lengths,
        block_table=page_table,
    )
