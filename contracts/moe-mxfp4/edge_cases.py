# SPDX-License-Identifier: Apache-2.0
import torch

# An expert that every token visits gets sixteen times its even share, and over 256 tokens.
CASES = [{"tokens": 259, "hidden": 320, "intermediate": 192, "experts": 32, "top_k": 2}]


def unnormalised_weights(expert_weights):
    """A token's weights sum to 2.5, as DeepSeek-V3's do, or to 0.01."""
    expert_weights[::2] *= 2.5
    expert_weights[1::2] *= 0.01


def idle_experts_between(expert_ids, top_k):
    """Every token visits experts 0 and 3, so those between and after them get no token."""
    expert_ids[:] = 3 * torch.arange(top_k)


def zero_rows(x):
    """Every other token is all zeros, as padding is."""
    x[::2] = 0


def tiny_scales(down_scale, down_bias):
    """The second product's scales are about 1e-9, below what fp16 holds, and it has no bias."""
    down_scale -= 22
    down_bias.zero_()
