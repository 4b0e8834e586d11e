# SPDX-License-Identifier: Apache-2.0
import torch
from vllm.vllm_flash_attn import flash_attn_varlen_func


def setup(batch, tokens):
    return tokens * torch.arange(batch + 1, dtype=torch.int32, device="cuda")


def run(q, k, v, state):
    output = flash_attn_varlen_func(
        *(x.flatten(0, 1) for x in (q, k, v)),
        max_seqlen_q=q.shape[1],
        cu_seqlens_q=state,
        max_seqlen_k=k.shape[1],
        cu_seqlens_k=state,
        causal=True,
        fa_version=3,
    )
    return output.unflatten(0, q.shape[:2])
