# SPDX-License-Identifier: Apache-2.0
import torch

CASES = [{"batch": 3, "context": 1001, "q_heads": 16, "latent_dim": 512, "rope_dim": 64}]
# An engine that never clears its cache passes this whenever a last page is not full.
OPTIONAL = {"nan_in_unused_slots": "context % page_size != 0"}


def large_scores(q, cache):
    """Every score lies near 280, so its exponential overflows unless the maximum is taken off."""
    q[..., -1] = 64
    cache[..., -1] = 32


def other_scale():
    """`scale` is 0.0722, as in a model without YaRN."""
    return {"scale": 0.0722}


def mixed_lengths(lengths):
    """The first sequence has one token, and the second ends with its second page."""
    lengths[0] = 1
    lengths[1] = 128


def long_context(*, batch=1, context=70001):
    """The sequence has more tokens than 16 bits can count."""


def junk_in_unused_slots(cache, page_table, context):
    """The unused slots of each last page hold 10,000, as an earlier request might leave."""
    cache[page_table[:, -1], context % cache.shape[1] :] = 10_000


def nan_in_unused_slots(cache, page_table, context):
    """The unused slots of each last page hold NaN, as memory that was never written may."""
    cache[page_table[:, -1], context % cache.shape[1] :] = torch.nan
