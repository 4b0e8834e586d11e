# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

# An engine's cache has pages to spare, and so has its table.
SHAPES = {
    "k_cache": ["pages", "page_size", "kv_heads", "head_dim"],
    "v_cache": ["pages", "page_size", "kv_heads", "head_dim"],
    "page_table": ["batch", "pages_per_sequence"],
}
# It reads each length on the GPU, so that even in a CUDA graph it costs by the length.
GPU_FALLBACK = "kernelproof"


def assume_axes(k_cache, page_table):
    """The lengths may be any that the table has room for."""
    return {"context": page_table.shape[1] * k_cache.shape[1], "lengths": "mixed"}


def read_axes(lengths):
    distinct = set(lengths.tolist())
    return {"context": distinct.pop(), "lengths": "equal"} if len(distinct) == 1 else {}


def run(q, k_cache, v_cache, page_table, lengths, window=0, sinks=None, k_scale=1, v_scale=1):
    """Attend over sequences of any lengths, which the measured PyTorch adapter cannot."""
    _, page_size, kv_heads, head_dim = k_cache.shape
    # A compiler's tensors are of another type, and hold nothing.
    is_real = type(lengths) is torch.Tensor
    if is_real and not (q.is_cuda and torch.cuda.is_current_stream_capturing()):
        page_table = page_table[:, : max(-(-int(lengths.max()) // page_size), 1)]
    slots = torch.arange(page_table.shape[1] * page_size, device=q.device)
    used = slots < lengths[:, None]
    # An unused entry of the table may hold any number. An unused slot may hold NaN, which a mask
    # alone would let through.
    pages = page_table.where(used[:, ::page_size], 0)
    if window:
        used &= slots >= lengths[:, None] - window
    k, v = (
        (cache[pages].to(q.dtype) * scale).to(q.dtype).flatten(1, 2).where(used[..., None, None], 0)
        for cache, scale in ((k_cache, k_scale), (v_cache, v_scale))
    )
    # The queries of a key head take the place of tokens, so that no key is repeated.
    grouped, mask = q.unflatten(1, (kv_heads, -1)), used[:, None, None]
    if sinks is not None:
        # A sink is one more key, with a score of its own and a value of zeros.
        k, v = (F.pad(one, (0, 0, 0, 0, 0, 1)) for one in (k, v))
        scores = torch.where(mask, 0.0, -torch.inf).expand(*grouped.shape[:3], -1)
        sink = sinks.view(1, kv_heads, -1, 1).expand(len(q), -1, -1, -1)
        grouped, k, v, mask = grouped.float(), k.float(), v.float(), torch.cat([scores, sink], -1)
    output = F.scaled_dot_product_attention(grouped, k.transpose(1, 2), v.transpose(1, 2), mask)
    return output.reshape(len(q), -1, head_dim)
