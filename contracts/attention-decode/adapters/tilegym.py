# SPDX-License-Identifier: Apache-2.0
import torch
from tilegym.suites.flashinfer.ops import decode_attention_kv_paged

OPTIONS = ["lengths"]
# TileGym splits a sequence only beyond 2,048 tokens. Below that, few sequences leave most SMs idle.
MIN_SPLIT_TOKENS = 512


def setup(batch, context, kv_heads):
    processors = torch.cuda.get_device_properties().multi_processor_count
    return context >= MIN_SPLIT_TOKENS and 2 * batch * kv_heads <= processors


def run(q, k_cache, v_cache, page_table, lengths, state):
    return decode_attention_kv_paged(
        q,
        k_cache,
        v_cache,
        lengths,
        page_table,
        k_scale=q.shape[-1] ** -0.5,
        v_scale=1.0,
        force_split_kv=state,
    )
