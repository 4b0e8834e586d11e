# SPDX-License-Identifier: Apache-2.0
import torch

OPTIONS = ["scales"]


def setup(weight, weight_scale, dtype):
    return weight.T, weight_scale[None], dtype


def run(x, weight, x_scale, weight_scale, state):
    columns, column_scales, dtype = state
    return torch._scaled_mm(
        x, columns, x_scale[:, None], column_scales, out_dtype=dtype, use_fast_accum=True
    )
