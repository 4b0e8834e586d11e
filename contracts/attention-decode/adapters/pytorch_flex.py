# SPDX-License-Identifier: Apache-2.0
import torch
from torch.nn.attention.flex_attention import AuxRequest, BlockMask, flex_attention

OPTIONS = ["lengths", "window", "sinks"]
# One kernel for each shape is the compiler's best showing.
torch._dynamo.config.recompile_limit = 256
# A mask's blocks have a height too. This one holds any group of query heads.
BLOCK_ROWS = 128


def setup(page_table, lengths, window, context, page_size):
    """See the cache as one long sequence, of which each query visits only its own pages."""
    first, last = (lengths - (window or context)).clamp(min=0), lengths - 1
    columns = torch.arange(page_table.shape[1], device=lengths.device)
    columns = (first[:, None] // page_size + columns).minimum(last[:, None] // page_size)
    pages = page_table.gather(1, columns)
    first_slots = pages[:, 0] * page_size + first % page_size
    last_slots = pages[:, -1] * page_size + last % page_size

    def is_seen(sequence, head, query, slot):
        page, start, end = slot // page_size, first_slots[sequence], last_slots[sequence]
        is_too_early = (page == start // page_size) & (slot < start)
        is_too_late = (page == end // page_size) & (slot > end)
        return ~(is_too_early | is_too_late)

    counts = last // page_size - first // page_size + 1
    return counts[:, None, None], pages[:, None, None], is_seen


@torch.compile(dynamic=False, fullgraph=True)
def attend(q, k_cache, v_cache, block_mask, sinks):
    k, v = (cache.flatten(0, 1).transpose(0, 1)[None] for cache in (k_cache, v_cache))
    wanted = AuxRequest(lse=sinks is not None)
    output, extras = flex_attention(
        q[:, :, None], k, v, block_mask=block_mask, enable_gqa=True, return_aux=wanted
    )
    if sinks is None:
        return output[:, :, 0]
    return (output[:, :, 0] * (extras.lse - sinks[:, None]).sigmoid()).to(q.dtype)


def run(q, k_cache, v_cache, page_table, lengths, state, window=0, sinks=None):
    counts, pages, is_seen = state
    cached_pages, page_size = k_cache.shape[:2]
    block_mask = BlockMask.from_kv_blocks(
        counts,
        pages,
        BLOCK_SIZE=(BLOCK_ROWS, page_size),
        mask_mod=is_seen,
        seq_lengths=(1, cached_pages * page_size),
        compute_q_blocks=False,
    )
    return attend(q, k_cache, v_cache, block_mask, sinks)
