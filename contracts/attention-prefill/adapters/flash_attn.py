# SPDX-License-Identifier: Apache-2.0
import os

# FlashAttention reads this on import. Without it, each process compiles every variant anew.
os.environ.setdefault("FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED", "1")

from flash_attn.cute import flash_attn_func, flash_attn_varlen_func

OPTIONS = ["window", "sinks", "mask", "prefix", "value_dim", "lengths"]


def run(q, k, v, window=0, sinks=None, mask="causal", starts=None):
    options = {
        "causal": mask == "causal",
        "window_size": (window - 1, 0) if window else (None, None),
        "learnable_sink": sinks,
    }
    if starts is None:
        output, _lse = flash_attn_func(q, k, v, **options)
        return output
    output, _lse = flash_attn_varlen_func(
        *(x.flatten(0, 1) for x in (q, k, v)), cu_seqlens_q=starts, cu_seqlens_k=starts, **options
    )
    return output.unflatten(0, q.shape[:2])
