# SPDX-License-Identifier: Apache-2.0
from sglang.kernels.ops.attention.rope import apply_rope_with_cos_sin_cache_inplace


def run(q, k, positions, cos, sin, cos_sin_cache):
    apply_rope_with_cos_sin_cache_inplace(q, k, cos_sin_cache, positions, is_neox=True)
    return q, k
