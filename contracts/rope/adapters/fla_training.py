# SPDX-License-Identifier: Apache-2.0
import torch
from fla.modules.rotary import rotary_embedding

# FLA tunes once for each number of heads, but its tile grows with the tokens. What it chooses at
# 4,096 tokens spills registers at 16,384, so the first call has the largest tile.
TUNING_TOKENS = 16384


def setup(q_heads, kv_heads, head_dim, dtype):
    angles = torch.ones(TUNING_TOKENS, head_dim // 2, dtype=dtype, device="cuda")
    for heads in (q_heads, kv_heads):
        rotary_embedding(angles.new_ones(1, TUNING_TOKENS, heads, head_dim), angles, angles)


def run(q, k, positions, cos, sin, cos_sin_cache, state):
    half = q.shape[-1] // 2
    cos, sin = cos[:, :half].contiguous(), sin[:, :half].contiguous()
    # In place on a view, autograd would copy the gradient three times.
    return tuple(rotary_embedding(x[None], cos, sin).squeeze(0) for x in (q, k))
