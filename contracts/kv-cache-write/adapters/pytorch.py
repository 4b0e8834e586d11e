# SPDX-License-Identifier: Apache-2.0
import torch

OPTIONS = ["cache"]
FP8_MAX = 448


def run(k, v, k_cache, v_cache, slots, k_scale=None, v_scale=None):
    # Dropping the padding would wait for the GPU, so it repeats another token's write.
    last_slot, last_token = slots.max(0, keepdim=True)
    is_real = slots >= 0
    targets = slots.where(is_real, last_slot)
    for x, cache, scale in ((k, k_cache, k_scale), (v, v_cache, v_scale)):
        rows = cache.view(-1, *x.shape[1:])
        if scale:
            x = (x / scale).clamp_(-FP8_MAX, FP8_MAX).to(cache.dtype).view(torch.uint8)
            rows = rows.view(torch.uint8)
        # If all is padding, the last row is written with what it holds.
        repeated = x[last_token].where(last_slot >= 0, rows[-1])
        rows[targets] = x.where(is_real[:, None, None], repeated)
    return k_cache, v_cache
