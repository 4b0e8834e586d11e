# SPDX-License-Identifier: Apache-2.0
import torch
from quack.gemm_w4 import gemm_w4a16, prepare_w4_weight

FORMATS = {32: "int4_g32", 64: "int4_g64", 128: "int4"}


def setup(weight, scales, group):
    return *prepare_w4_weight(weight.view(torch.uint8), scales, FORMATS[group]), FORMATS[group]


def run(x, weight, scales, state):
    packed, packed_scales, name = state
    return gemm_w4a16(x, packed, packed_scales, wformat=name)
