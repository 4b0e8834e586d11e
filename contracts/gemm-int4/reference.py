# SPDX-License-Identifier: Apache-2.0
import torch

# The root mean square of the whole numbers from -8 to 7.
SPREAD = 4.6


def static_inputs(n, k, group, dtype, device):
    pairs = torch.randint(256, (n, k // 2), dtype=torch.uint8, device=device)
    # They differ up to threefold, so a kernel that takes a neighbour's is wrong.
    scales = torch.rand(n, k // group, device=device).add_(0.5).mul_(k**-0.5 / SPREAD)
    return {"weight": pairs.view(torch.int32), "scales": scales.to(dtype)}


def inputs(m, k, dtype, device):
    return {"x": torch.randn(m, k, dtype=dtype, device=device)}


def reference(x, weight, scales):
    pairs = weight.int().view(torch.uint8)
    values = torch.stack([pairs & 15, pairs >> 4], -1).view(torch.int8).sub_(8).float()
    groups = values.view(*scales.shape, -1).mul_(scales.float()[..., None])
    return x.float() @ groups.flatten(1).T
