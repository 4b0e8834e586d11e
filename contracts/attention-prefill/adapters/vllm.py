# SPDX-License-Identifier: Apache-2.0
import torch
from vllm.vllm_flash_attn import flash_attn_varlen_func

OPTIONS = ["window", "sinks", "mask", "prefix", "value_dim", "lengths"]


def setup(batch, tokens, prefix, sinks, starts):
    prompts = torch.arange(batch + 1, dtype=torch.int32, device="cuda")
    longest = tokens if starts is None else int(starts.diff().max())
    return {
        "cu_seqlens_q": prompts * tokens if starts is None else starts,
        "cu_seqlens_k": prompts * (prefix + tokens) if starts is None else starts,
        "max_seqlen_q": longest,
        "max_seqlen_k": prefix + longest,
        "s_aux": None if sinks is None else sinks.bfloat16(),
    }


def run(q, k, v, state, window=0, sinks=None, mask="causal", starts=None):
    output = flash_attn_varlen_func(
        *(x.flatten(0, 1) for x in (q, k, v)),
        **state,
        causal=mask == "causal",
        window_size=(window - 1, 0) if window else None,
        fa_version=3,
    )
    return output.unflatten(0, q.shape[:2])
