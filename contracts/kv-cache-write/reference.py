# SPDX-License-Identifier: Apache-2.0
import torch

FP8 = torch.float8_e4m3fn
FP8_MAX = 448


def static_inputs(cache):
    return {"k_scale": 0.25, "v_scale": 0.0625} if cache == "fp8" else {}


def inputs(tokens, kv_heads, head_dim, page_size, cache, dtype, device):
    def draw(*rows):
        return torch.randn(*rows, kv_heads, head_dim, dtype=dtype, device=device)

    pages, cache_dtype = 2 * (tokens // page_size + 2), FP8 if cache == "fp8" else dtype
    return {
        "k": draw(tokens),
        "v": draw(tokens),
        "k_cache": draw(pages, page_size).to(cache_dtype),
        "v_cache": draw(pages, page_size).to(cache_dtype),
        "slots": torch.randperm(pages * page_size, device=device)[:tokens].clone(),
    }


def reference(k, v, k_cache, v_cache, slots, k_scale=None, v_scale=None):
    def written(x, cache, scale):
        x = (x.float() / scale).clamp(-FP8_MAX, FP8_MAX).to(FP8) if scale else x
        # A spare last row takes the padding.
        rows = torch.cat([cache.flatten(0, 1).float(), x[:1].float()])
        rows[slots] = x.float()
        return rows[:-1].view(cache.shape)

    return written(k, k_cache, k_scale), written(v, v_cache, v_scale)
