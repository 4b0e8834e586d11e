# SPDX-License-Identifier: Apache-2.0
"""256-bin histogram of bytes with torch.bincount."""

import torch


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    values, output = data
    output.copy_(torch.bincount(values, minlength=output.numel()))
    return output
