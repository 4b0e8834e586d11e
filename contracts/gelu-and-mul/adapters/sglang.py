# SPDX-License-Identifier: Apache-2.0
from sglang.kernels.ops.activation.activation import gelu_tanh_and_mul


def run(x):
    return gelu_tanh_and_mul(x)
