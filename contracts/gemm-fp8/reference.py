# SPDX-License-Identifier: Apache-2.0
import torch

FP8 = torch.float8_e4m3fn


def quantize(values, scales):
    largest = values.abs().amax(1) if scales == "token" else values.abs().max()[None]
    # The headroom is random, so that a kernel cannot guess a scale, or take a neighbour's.
    scale = (1 + torch.rand_like(largest)) * largest / torch.finfo(FP8).max
    return (values / scale[:, None]).to(FP8), scale


def static_inputs(n, k, scales, device):
    weight, scale = quantize(torch.randn(n, k, device=device).mul_(k**-0.5), scales)
    return {"weight": weight, "weight_scale": scale}


def inputs(m, k, scales, device):
    x, scale = quantize(torch.randn(m, k, device=device), scales)
    return {"x": x, "x_scale": scale}


def reference(x, weight, x_scale, weight_scale):
    return (x.float() @ weight.float().T).mul_(x_scale[:, None] * weight_scale)
