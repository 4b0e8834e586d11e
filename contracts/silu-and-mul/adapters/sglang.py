# SPDX-License-Identifier: Apache-2.0
from sglang.kernels.ops.activation.activation import silu_and_mul


def run(x):
    return silu_and_mul(x)
