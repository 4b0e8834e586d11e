# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F


def run(x, weight, scales):
    pairs = weight.view(torch.uint8)
    values = torch.stack([pairs & 15, pairs >> 4], -1).view(torch.int8).sub_(8)
    return F.linear(x, (values.view(*scales.shape, -1) * scales[..., None]).flatten(1))
