# SPDX-License-Identifier: Apache-2.0
import torch

OPTIONS = ["scales"]


def setup(dtype):
    return dtype


def run(x, weight, x_scale, weight_scale, state):
    return torch._scaled_mm(x, weight.T, x_scale[:, None], weight_scale[None], out_dtype=state)
