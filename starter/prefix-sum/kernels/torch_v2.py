# SPDX-License-Identifier: Apache-2.0
"""Inclusive fp32 prefix sum with torch.cumsum."""

import torch


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    values, output = data
    torch.cumsum(values, dim=0, out=output)
    return output
