# SPDX-License-Identifier: Apache-2.0
import torch

# An expert that every token visits gets four times its even share, and over 256 tokens.
CASES = [{"tokens": 259, "hidden": 256, "intermediate": 256, "experts": 8, "top_k": 2}]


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


def large_activations(x, dtype):
    """Tokens are 1,000 times their usual size, or 20 in fp16, so no fixed scale holds them."""
    x *= 20 if dtype == torch.float16 else 1000
