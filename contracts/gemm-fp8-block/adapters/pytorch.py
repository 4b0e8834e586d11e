# SPDX-License-Identifier: Apache-2.0
import torch.nn.functional as F

BLOCK = 128


def dequantize(values, scales):
    """The scaled values may be beyond the range of fp16, whatever the output's dtype."""
    return values.bfloat16().unflatten(1, (-1, BLOCK)).mul_(scales[..., None]).flatten(1)


def setup(weight_scale, n, dtype):
    return weight_scale.repeat_interleave(BLOCK, 0)[:n], dtype


def run(x, weight, x_scale, weight_scale, state):
    row_scales, dtype = state
    return F.linear(dequantize(x, x_scale.T), dequantize(weight, row_scales)).to(dtype)
