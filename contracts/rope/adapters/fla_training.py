# SPDX-License-Identifier: Apache-2.0
from fla.modules.rotary import rotary_embedding


def run(q, k, positions, cos, sin, cos_sin_cache):
    half = q.shape[-1] // 2
    cos, sin = cos[:, :half].contiguous(), sin[:, :half].contiguous()
    # In place on a view, autograd would copy the gradient three times.
    return tuple(rotary_embedding(x[None], cos, sin).squeeze(0) for x in (q, k))
