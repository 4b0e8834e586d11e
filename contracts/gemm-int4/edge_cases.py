# SPDX-License-Identifier: Apache-2.0
import torch

# A single row takes other paths than a batch does.
CASES = [{"m": 67, "n": 512, "k": 2048}, {"m": 1, "n": 512, "k": 2048}]


def negative_scales(scales):
    """Every other group's scale is negative, as AutoRound makes some."""
    scales[:, ::2] *= -1


def zero_scales(scales):
    """Every other group's scale is 0."""
    scales[:, ::2] = 0


def large_values(x, dtype):
    """Activations are large: about a million, or 1,000 in fp16."""
    x *= 1000 if dtype == torch.float16 else 1e6


def outliers(x, weight):
    """Eight features are 3,000 in every row and have no weight, so must not drown the others."""
    x[:, :8] = 3000
    weight.view(torch.uint8)[:, :4] = 0x88
