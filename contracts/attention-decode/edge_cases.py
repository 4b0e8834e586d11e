# SPDX-License-Identifier: Apache-2.0
import torch

CASES = [{"batch": 3, "context": 1001, "q_heads": 8, "kv_heads": 2, "head_dim": 128}]
# An engine that never clears its cache passes this whenever a last page is not full.
OPTIONAL = {"nan_in_unused_slots": "context % page_size != 0"}


def large_scores(q, k_cache):
    """Every score lies near 270, so its exponential overflows unless the maximum is taken off."""
    q[..., 0] = 96
    k_cache[..., 0] = 32


def very_negative_scores(q, k_cache):
    """Every score is about -56,000, as massive activations make it, and below a mask of -50,000."""
    # Other terms would be lost to rounding beside this one.
    q.zero_()
    q[..., 0] = -448
    k_cache[..., 0] = 1408


def steep_scores(q, k_cache, page_table, page_size):
    """Scores rise by 350 along a sequence in half of the heads, and fall by as much in the rest."""
    q[:, ::2, 0] = 4
    q[:, 1::2, 0] = -4
    positions = torch.arange(page_table.shape[1] * page_size, device=q.device)
    k_cache[page_table, :, :, 0] = positions.view(-1, page_size, 1).to(q.dtype)


def equal_scores(q):
    """The queries are all zeros, so the answer is the mean of the values."""
    q.zero_()


def large_values(v_cache, dtype):
    """Values are large and positive: about a million, or 10,000 in fp16."""
    v_cache.abs_().mul_(8000 if dtype == torch.float16 else 1e6)


def one_token(*, context=1):
    """Each sequence has one cached token, whose value is the answer."""


def long_context(*, batch=1, context=70001):
    """The sequence has more tokens than 16 bits can count."""


def shared_pages(page_table):
    """All sequences share the first half of their pages, as they do under prefix caching."""
    half = page_table.shape[1] // 2
    page_table[:, :half] = page_table[0, :half].clone()


def _fill_unused(k_cache, v_cache, page_table, context, value):
    for cache in (k_cache, v_cache):
        cache[page_table[:, -1], context % cache.shape[1] :] = value


def junk_in_unused_slots(k_cache, v_cache, page_table, context):
    """The unused slots of each last page hold 10,000, as an earlier request might leave."""
    _fill_unused(k_cache, v_cache, page_table, context, 10_000)


def nan_in_unused_slots(k_cache, v_cache, page_table, context):
    """The unused slots of each last page hold NaN, as memory that was never written may."""
    _fill_unused(k_cache, v_cache, page_table, context, torch.nan)


def short_beside_long(context, *, lengths="mixed"):
    """Sequences of one token and of two whole pages share a batch with a long one."""
    lengths.copy_(lengths.new_tensor([1, 32, context]))


def outlier_before_the_window(v_cache, page_table, context, page_size, *, window=100):
    """The token just before the window has a value of 30,000, so the least weight on it shows."""
    page, place = divmod(context - window - 1, page_size)
    v_cache[page_table[:, page], place] = 30_000


def window_longer_than_context(*, window=4096):
    """The window holds the whole sequence, and so hides nothing."""


def negative_sinks(*, sinks="learned"):
    """Every other sink is -30, and takes no weight."""
    sinks[::2] = -30


def largest_fp8_values(v_cache, *, cache="fp8"):
    """One element of each value is 448, the largest that an fp8 cache holds."""
    v_cache[..., 0] = 448
