# SPDX-License-Identifier: Apache-2.0
import torch
from torch.nn.attention.flex_attention import BlockMask, flex_attention

# One kernel for each shape is the compiler's best showing.
torch._dynamo.config.recompile_limit = 256
# A mask's blocks have a height too. This one holds any group of query heads.
BLOCK_ROWS = 128


def setup(page_table, lengths, page_size):
    """See the cache as one long sequence, of which each query visits only its own pages."""
    last = (lengths - 1) // page_size
    last_pages = page_table.gather(1, last[:, None].long())[:, 0]
    last_lengths = lengths - last * page_size

    def is_used(sequence, head, query, slot):
        is_earlier = slot // page_size != last_pages[sequence]
        return is_earlier | (slot % page_size < last_lengths[sequence])

    return BlockMask.from_kv_blocks(
        (last + 1)[:, None, None],
        page_table[:, None, None],
        BLOCK_SIZE=(BLOCK_ROWS, page_size),
        mask_mod=is_used,
        seq_lengths=(1, page_table.numel() * page_size),
        compute_q_blocks=False,
    )


@torch.compile(dynamic=False, fullgraph=True)
def run(q, k_cache, v_cache, page_table, lengths, state):
    k, v = (cache.flatten(0, 1).transpose(0, 1)[None] for cache in (k_cache, v_cache))
    return flex_attention(q[:, :, None], k, v, block_mask=state, enable_gqa=True)[:, :, 0]
