# SPDX-License-Identifier: Apache-2.0
import os

# FlashAttention reads this on import. Without it, each process compiles every variant anew.
os.environ.setdefault("FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED", "1")

from flash_attn.cute import flash_attn_varlen_func

OPTIONS = ["lengths", "window", "sinks"]


def run(q, k_cache, v_cache, page_table, lengths, window=0, sinks=None):
    output, _lse = flash_attn_varlen_func(
        q[:, None],
        k_cache,
        v_cache,
        seqused_k=lengths,
        page_table=page_table,
        window_size=(window - 1, 0) if window else (None, None),
        learnable_sink=sinks,
    )
    return output[:, 0]
