# SPDX-License-Identifier: Apache-2.0
"""bf16 RMSNorm spelled out in eager PyTorch operations."""

import torch

EPSILON = 1e-6


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    x, weight, output = data
    wide = x.float()
    scale = torch.rsqrt(wide.square().mean(dim=1, keepdim=True) + EPSILON)
    output.copy_(wide * scale * weight)
    return output
