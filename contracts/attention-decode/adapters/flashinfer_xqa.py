# SPDX-License-Identifier: Apache-2.0
from functools import cache

import torch
from flashinfer.decode import xqa_batch_decode_with_kv_cache

# For an fp8 cache on Hopper, it rounds the queries to fp8 too, which the contract does not allow.
OPTIONS = ["lengths", "window", "sinks"]


@cache
def setup():
    # The workspace starts with semaphores, which must be 0.
    return torch.zeros(128 * 2**20, dtype=torch.uint8, device="cuda")


def run(q, k_cache, v_cache, page_table, lengths, state, window=0, sinks=None):
    return xqa_batch_decode_with_kv_cache(
        q,
        (k_cache, v_cache),
        state,
        page_table,
        lengths,
        max_seq_len=page_table.shape[1] * k_cache.shape[1],
        bmm1_scale=q.shape[-1] ** -0.5,
        window_left=window - 1,
        sinks=sinks,
    )
