# SPDX-License-Identifier: Apache-2.0
from functools import cache

import torch
import torch.nn.functional as F
from flashinfer.decode import BatchDecodeWithPagedKVCacheWrapper

OPTIONS = ["lengths"]


@cache
def workspace(device):
    return torch.zeros(128 * 2**20, dtype=torch.uint8, device=device)


def setup(page_table, lengths, q_heads, kv_heads, head_dim, page_size, dtype):
    used = page_size * torch.arange(page_table.shape[1], device=lengths.device) < lengths[:, None]
    starts = F.pad(used.sum(1).cumsum(0), (1, 0)).int()
    pages, last_lengths = page_table[used], (lengths - 1) % page_size + 1
    # Servers replay decode from a CUDA graph, for which FlashInfer plans otherwise.
    wrapper = BatchDecodeWithPagedKVCacheWrapper(
        workspace(lengths.device),
        use_cuda_graph=True,
        use_tensor_cores=False,
        paged_kv_indptr_buffer=starts,
        paged_kv_indices_buffer=pages,
        paged_kv_last_page_len_buffer=last_lengths,
    )
    wrapper.plan(
        starts, pages, last_lengths, q_heads, kv_heads, head_dim, page_size, q_data_type=dtype
    )
    return wrapper


def run(q, k_cache, v_cache, page_table, lengths, state):
    return state.run(q, (k_cache, v_cache))
