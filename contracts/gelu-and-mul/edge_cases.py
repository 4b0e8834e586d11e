# SPDX-License-Identifier: Apache-2.0
import torch

CASES = [{"tokens": 19, "intermediate": 21504}]
ODD_CASES = [{"tokens": 3, "intermediate": 1001}, {"tokens": 3, "intermediate": 1004}]


def large_gates(x, intermediate):
    """Gates lie near 50, where a tanh that is made of exponentials overflows."""
    x[:, :intermediate] += 50


def very_negative_gates(x, intermediate):
    """Every other gate lies near -200, and shuts off a factor of up to 1,000."""
    x[:, :intermediate:2] -= 200
    x[:, intermediate::2] *= 100


def large_factors(x, intermediate, dtype):
    """The second half is large, as in Gemma 3: about a million, or 200 in fp16."""
    x[:, intermediate:] *= 100 if dtype == torch.float16 else 500_000


def zero_rows(x):
    """Every other row is all zeros, as padding is."""
    x[::2] = 0
