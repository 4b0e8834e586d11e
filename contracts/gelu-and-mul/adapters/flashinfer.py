# SPDX-License-Identifier: Apache-2.0
from flashinfer.activation import gelu_tanh_and_mul


def run(x):
    return gelu_tanh_and_mul(x)
