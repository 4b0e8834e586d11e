# SPDX-License-Identifier: Apache-2.0
import torch
from vllm.third_party.flashmla.flash_mla_interface import flash_mla_with_kvcache, get_mla_metadata


def setup(page_table, lengths, q_heads, latent_dim, rope_dim, page_size, dtype):
    # The first call fills the schedule for these lengths, and a step's layers share it.
    schedule, _ = get_mla_metadata()
    q = lengths.new_zeros(len(lengths), q_heads, latent_dim + rope_dim, dtype=dtype)
    page = q.new_zeros(1, page_size, latent_dim + rope_dim)
    run(q, page, torch.zeros_like(page_table), lengths, 1.0, latent_dim, schedule)
    return schedule


def run(q, cache, page_table, lengths, scale, latent_dim, state):
    output, _lse = flash_mla_with_kvcache(
        q[:, None], cache[:, :, None], page_table, lengths, latent_dim, state, softmax_scale=scale
    )
    return output[:, 0]
