# SPDX-License-Identifier: Apache-2.0
import torch

INNER_K_TILES = 8


def setup(weight, scales, group):
    # It wants the first of two neighbours in a byte's high half, and an offset beside each scale.
    pairs = weight.view(torch.uint8)
    packed = torch._convert_weight_to_int4pack(pairs << 4 | pairs >> 4, INNER_K_TILES)
    return packed, group, torch.stack([scales.T, torch.zeros_like(scales.T)], -1).contiguous()


def run(x, weight, scales, state):
    return torch._weight_int4pack_mm(x, *state)
