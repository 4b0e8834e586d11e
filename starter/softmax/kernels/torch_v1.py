# SPDX-License-Identifier: Apache-2.0
"""bf16 softmax over rows with torch.softmax."""

import torch


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    logits, output = data
    torch.softmax(logits, dim=1, out=output)
    return output
