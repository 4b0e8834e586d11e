# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

# cuBLAS takes rows of activations, and the weight's scales along k, in multiples of this.
ALIGNMENT = 4


def setup(weight_scale, dtype):
    return F.pad(weight_scale, (0, -weight_scale.shape[1] % ALIGNMENT)).T, dtype


def run(x, weight, x_scale, weight_scale, state):
    (padded_scale, dtype), m = state, len(x)
    if missing := -m % ALIGNMENT:
        x = F.pad(x.view(torch.uint8), (0, 0, 0, missing)).view(x.dtype)
        x_scale = F.pad(x_scale, (0, missing))
    return F.scaled_mm(
        x,
        weight.T,
        x_scale.T,
        F.ScalingType.BlockWise1x128,
        padded_scale,
        F.ScalingType.BlockWise128x128,
        output_dtype=dtype,
    )[:m]
