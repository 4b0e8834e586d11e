# SPDX-License-Identifier: Apache-2.0
import functools

import torch
import torch.nn.functional as F
from flashinfer.decode import BatchDecodeWithPagedKVCacheWrapper

OPTIONS = ["lengths", "window", "cache"]


@functools.cache
def workspace(device):
    return torch.zeros(512 * 2**20, dtype=torch.uint8, device=device)


def setup(page_table, lengths, window, cache, q_heads, kv_heads, head_dim, page_size, dtype):
    used = page_size * torch.arange(page_table.shape[1], device=lengths.device) < lengths[:, None]
    starts = F.pad(used.sum(1).cumsum(0), (1, 0)).int()
    pages, last_lengths = page_table[used], (lengths - 1) % page_size + 1
    # Servers replay decode from a CUDA graph, for which FlashInfer plans otherwise.
    wrapper = BatchDecodeWithPagedKVCacheWrapper(
        workspace(lengths.device),
        use_cuda_graph=True,
        use_tensor_cores=True,
        paged_kv_indptr_buffer=starts,
        paged_kv_indices_buffer=pages,
        paged_kv_last_page_len_buffer=last_lengths,
        backend="fa2",
    )
    wrapper.plan(
        starts,
        pages,
        last_lengths,
        q_heads,
        kv_heads,
        head_dim,
        page_size,
        q_data_type=dtype,
        kv_data_type=torch.float8_e4m3fn if cache == "fp8" else dtype,
        window_left=window - 1 if window else -1,
    )
    return wrapper


def run(q, k_cache, v_cache, page_table, lengths, state, window=0, k_scale=None, v_scale=None):
    return state.run(q, (k_cache, v_cache), k_scale=k_scale, v_scale=v_scale)
