# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F


def inputs(tokens, intermediate, dtype, device):
    return {"x": 2 * torch.randn(tokens, 2 * intermediate, dtype=dtype, device=device)}


def reference(x):
    gate, up = x.float().chunk(2, -1)
    return F.gelu(gate, approximate="tanh") * up
