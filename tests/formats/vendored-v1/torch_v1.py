# SPDX-License-Identifier: Apache-2.0
"""fp16 vector addition with torch.add."""

import torch


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, b, output = data
    torch.add(a, b, out=output)
    return output
