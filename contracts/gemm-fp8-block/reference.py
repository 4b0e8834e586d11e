# SPDX-License-Identifier: Apache-2.0
import torch

BLOCK = 128
# The spread of the stored values, whose largest in a block is then near the format's 448.
SPREAD = 128


def draw_values(rows, k, device):
    values = torch.randn(rows, k, device=device).mul_(SPREAD)
    return values.clamp_(-448, 448).to(torch.float8_e4m3fn)


def draw_scales(rows, columns, device):
    """They differ up to threefold, so a kernel that takes a neighbour's is wrong."""
    return torch.rand(rows, columns, device=device).add_(0.5).div_(SPREAD)


def static_inputs(n, k, device):
    scale = draw_scales(-(-n // BLOCK), k // BLOCK, device).mul_(k**-0.5)
    return {"weight": draw_values(n, k, device), "weight_scale": scale}


def inputs(m, k, device):
    return {"x": draw_values(m, k, device), "x_scale": draw_scales(k // BLOCK, m, device)}


def dequantize(values, scales):
    return values.float().unflatten(1, (-1, BLOCK)).mul_(scales[..., None]).flatten(1)


def reference(x, weight, x_scale, weight_scale):
    row_scales = weight_scale.repeat_interleave(BLOCK, 0)[: len(weight)]
    return dequantize(x, x_scale.T) @ dequantize(weight, row_scales).T
