# SPDX-License-Identifier: Apache-2.0
from liger_kernel.ops.cutedsl.ops import LigerRopeFunction


def run(q, k, positions, cos, sin, cos_sin_cache):
    # Liger's dispatcher would hand a call without gradients to its Triton kernel.
    q, k = LigerRopeFunction.apply(q[None].transpose(1, 2), k[None].transpose(1, 2), cos, sin)
    return q[0].transpose(0, 1), k[0].transpose(0, 1)
