# SPDX-License-Identifier: Apache-2.0
import torch
from fla.modules.rotary import rotary_embedding

# FLA tunes once for each number of heads, but its tile grows with the tokens. What it chooses for
# a few tokens can spill registers for many, so the first call has the largest tile.
TUNING_TOKENS = 16384


def rotate(x, cos, sin):
    """FLA wants half of each row of angles. The halves are equal, so each serves half the heads."""
    _, heads, head_dim = x.shape
    if heads % 2:
        # FLA copies these to make them contiguous.
        cos, sin = cos[::2], sin[::2]
    rotary_embedding(x.view(1, len(cos), -1, head_dim), cos, sin, inplace=True)
    return x


def setup(q_heads, kv_heads, head_dim, dtype):
    angles = torch.ones(2 * TUNING_TOKENS, head_dim // 2, dtype=dtype, device="cuda")
    for heads in (q_heads, kv_heads):
        rotate(angles.new_ones(TUNING_TOKENS, heads, head_dim), angles, angles)


def run(q, k, positions, cos, sin, cos_sin_cache, state):
    cos, sin = (x.reshape(-1, q.shape[-1] // 2) for x in (cos, sin))
    return rotate(q, cos, sin), rotate(k, cos, sin)
