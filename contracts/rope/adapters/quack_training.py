# SPDX-License-Identifier: Apache-2.0
from quack.rotary import apply_rotary_emb


def run(q, k, positions, cos, sin, cos_sin_cache):
    half = q.shape[-1] // 2
    cos, sin = cos[:, :half], sin[:, :half]
    return tuple(apply_rotary_emb(x[None], cos, sin, inplace=True).squeeze(0) for x in (q, k))
