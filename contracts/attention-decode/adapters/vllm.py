# SPDX-License-Identifier: Apache-2.0
import torch
from vllm.vllm_flash_attn import flash_attn_varlen_func

# For an fp8 cache, it needs fp8 queries too.
OPTIONS = ["lengths", "window", "sinks"]


def setup(batch, sinks):
    starts = torch.arange(batch + 1, dtype=torch.int32, device="cuda")
    return {"cu_seqlens_q": starts, "s_aux": None if sinks is None else sinks.bfloat16()}


def run(q, k_cache, v_cache, page_table, lengths, state, window=0, sinks=None):
    # Each call shares out its work on the GPU, so the lengths may change between calls.
    return flash_attn_varlen_func(
        q,
        k_cache,
        v_cache,
        **state,
        max_seqlen_q=1,
        max_seqlen_k=page_table.shape[1] * k_cache.shape[1],
        seqused_k=lengths,
        block_table=page_table,
        causal=True,
        window_size=(window - 1, 0) if window else None,
        fa_version=3,
    )
