# SPDX-License-Identifier: Apache-2.0
import torch

CASES = [{"tokens": 67, "hidden": 1024}]


def zero_rows(x):
    """Every other token is all zeros, as padding is."""
    x[::2] = 0


def large_values(x, dtype):
    """Activations are large: about a million, or 1,000 in fp16."""
    x *= 1000 if dtype == torch.float16 else 1e6


def outliers(x):
    """One feature is -30,000 in every row, so many of the others become subnormal."""
    x[:, -1] = -30000


def zero_blocks(x, *, scales="block"):
    """The first block of every token is all zeros."""
    x[:, :128] = 0


def outlier_in_the_last_row(x, *, scales="tensor", tokens=1031):
    """The tensor's largest magnitude is its very last element's."""
    x[-1, -1] = 100


def zero_tensor(x, *, scales="tensor"):
    """The whole tensor is zeros, as in a warm-up, so its one scale would be 0."""
    x.zero_()


def large_blocks(x, dtype, *, scales="block"):
    """Activations are large, with a scale for each block: about a million, or 1,000 in fp16."""
    x *= 1000 if dtype == torch.float16 else 1e6
