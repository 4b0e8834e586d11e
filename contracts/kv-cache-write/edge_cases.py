# SPDX-License-Identifier: Apache-2.0
import torch

CASES = [{"tokens": 67, "kv_heads": 8, "head_dim": 128, "page_size": 16}]


def some_padding(slots):
    """Every other slot is -1, as when a batch is padded to the size of a CUDA graph."""
    slots[::2] = -1


def only_padding(slots):
    """Every slot is -1, as in a warm-up, so the cache must stay as it was."""
    slots.fill_(-1)


def first_and_last_slots(slots, k_cache):
    """Two tokens go to the cache's first and last slots. Neither means "padding"."""
    slots.copy_(torch.arange(len(slots), device=slots.device))
    slots[-1] = k_cache.shape[0] * k_cache.shape[1] - 1


def large_values(k, v, dtype):
    """Keys and values are large: about a million, or 1,000 in fp16."""
    for one in (k, v):
        one *= 1000 if dtype == torch.float16 else 1e6


def beyond_fp8(k, v, *, cache="fp8"):
    """Some keys and values are too large for an fp8 cache, and must become 448 and not NaN."""
    k[..., 0] = 1000
    v[..., 0] = -1000


def padding_in_an_fp8_cache(slots, *, cache="fp8"):
    """The last eight slots are -1, where keys and values are also scaled and rounded."""
    slots[-8:] = -1


def other_scales(*, cache="fp8"):
    """The keys' scale is 4 and the values' is 1/64, as another layer's may be."""
    return {"k_scale": 4.0, "v_scale": 2**-6}
