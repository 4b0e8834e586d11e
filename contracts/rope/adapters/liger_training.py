# SPDX-License-Identifier: Apache-2.0
from liger_kernel.transformers.functional import liger_rope


def run(q, k, positions, cos, sin, cos_sin_cache):
    q, k = liger_rope(q[None].transpose(1, 2), k[None].transpose(1, 2), cos, sin)
    # The backward of `q[0]` would fill a new tensor, and that of `squeeze` is a view.
    return q.transpose(1, 2).squeeze(0), k.transpose(1, 2).squeeze(0)
