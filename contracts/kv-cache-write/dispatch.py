# SPDX-License-Identifier: Apache-2.0
import torch

# An engine's cache has any number of pages.
SHAPES = dict.fromkeys(["k_cache", "v_cache"], ("pages", "page_size", "kv_heads", "head_dim"))


def run(k, v, k_cache, v_cache, slots, k_scale=None, v_scale=None):
    """Write in place whatever the caches' strides, as where both are halves of one tensor."""
    if slots.shape[0] == 0:
        return k_cache, v_cache
    # Dropping the padding would wait for the GPU, so it repeats another token's write.
    last_slot, last_token = slots.max(0, keepdim=True)
    is_real, page_size = slots >= 0, k_cache.shape[1]
    targets = slots.where(is_real, last_slot)
    for x, cache, scale in ((k, k_cache, k_scale), (v, v_cache, v_scale)):
        if scale:
            top = torch.finfo(cache.dtype).max
            x = (x.float() / scale).clamp(-top, top).to(cache.dtype).view(torch.uint8)
            cache = cache.view(torch.uint8)
        # If all is padding, the last slot is written with what it holds.
        repeated = x[last_token].where(last_slot >= 0, cache[-1, -1]).detach()
        cache[targets // page_size, targets % page_size] = x.where(is_real[:, None, None], repeated)
    return k_cache, v_cache
