# SPDX-License-Identifier: Apache-2.0
from flash_attn.cute import flash_attn_varlen_func


def run(q, k_cache, v_cache, page_table, lengths):
    output, _lse = flash_attn_varlen_func(
        q[:, None], k_cache, v_cache, seqused_k=lengths, page_table=page_table
    )
    return output[:, 0]
