# SPDX-License-Identifier: Apache-2.0
from quack.gemm_interface import gemm


def run(x, weight):
    return gemm(x, weight.T)
