# SPDX-License-Identifier: Apache-2.0
from fla.modules.rotary import rotary_embedding


def rotate(x, cos, sin):
    """FLA wants half of each row of angles. The halves are equal, so each serves half the heads."""
    _, heads, head_dim = x.shape
    if heads % 2:
        # FLA copies these to make them contiguous.
        cos, sin = cos[::2], sin[::2]
    rotary_embedding(x.view(1, len(cos), -1, head_dim), cos, sin, inplace=True)
    return x


def run(q, k, positions, cos, sin, cos_sin_cache):
    cos, sin = (x.reshape(-1, q.shape[-1] // 2) for x in (cos, sin))
    return rotate(q, cos, sin), rotate(k, cos, sin)
