# SPDX-License-Identifier: Apache-2.0
import torch

CASES = [{"batch": 3, "context": 1001, "q_heads": 16, "latent_dim": 512, "rope_dim": 64}]
# An engine that never clears its cache passes this whenever a last page is not full.
OPTIONAL = {"nan_in_unused_slots": "context % page_size != 0"}


def large_scores(q, cache):
    """Every score lies near 280, so its exponential overflows unless the maximum is taken off."""
    q[..., -1] = 64
    cache[..., -1] = 32


def very_negative_scores(q, cache):
    """Every score is about -54,000, as massive activations make it, and below a mask of -50,000."""
    # Other terms would be lost to rounding beside this one.
    q.zero_()
    q[..., -1] = -448
    cache[..., -1] = 896


def steep_scores(q, cache, page_table):
    """Scores rise by 270 along a sequence in half of the heads, and fall by as much in the rest."""
    q[:, ::2, -1] = 2
    q[:, 1::2, -1] = -2
    positions = torch.arange(page_table.shape[1] * cache.shape[1], device=q.device)
    cache[page_table, :, -1] = positions.view(-1, cache.shape[1]).to(q.dtype)


def large_values(q, cache, latent_dim, dtype):
    """Values are large and positive: about a million, or 10,000 in fp16. No score reads them."""
    q[..., :latent_dim] = 0
    cache[..., :latent_dim].abs_().mul_(8000 if dtype == torch.float16 else 1e6)


def shared_pages(page_table):
    """All sequences share the first half of their pages, as they do under prefix caching."""
    half = page_table.shape[1] // 2
    page_table[:, :half] = page_table[0, :half].clone()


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
