# SPDX-License-Identifier: Apache-2.0
"""bf16 matrix multiplication with torch.mm."""

import torch


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, b, output = data
    torch.mm(a, b, out=output)
    return output
