# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F
from torch.nn.attention.bias import causal_lower_right

OPTIONS = ["window", "sinks", "mask", "prefix", "value_dim", "lengths"]
# Heads must stay a multiple of this wide.
SINK_COLUMNS = 8


def with_sink_token(q, k, v, sinks):
    """Put a token first whose score is the sink, by way of a new column, and whose value is 0."""
    head_dim = q.shape[-1]
    q = F.pad(q, (0, SINK_COLUMNS))
    k, v = (F.pad(x, (0, SINK_COLUMNS, 0, 0, 1, 0)) for x in (k, v))
    q[..., -1] = sinks
    k[:, 0, :, -1] = head_dim**0.5
    return q, k, v


def visible_keys(q, k, window, mask, starts):
    positions = torch.arange(k.shape[1], dtype=torch.int32, device=k.device)
    ages = positions[-q.shape[1] :, None] - positions
    visible = ages < (window or len(positions))
    if mask == "causal":
        visible &= ages >= 0
    if starts is not None:
        prompts = torch.bucketize(positions, starts, right=True)
        visible &= prompts[:, None] == prompts
    return visible


def run(q, k, v, window=0, sinks=None, mask="causal", starts=None):
    shape, scale, visible = (*q.shape[:3], v.shape[-1]), q.shape[-1] ** -0.5, None
    if starts is not None:
        q, k, v = (x.flatten(0, 1)[None] for x in (q, k, v))
    if window or starts is not None:
        visible = visible_keys(q, k, window, mask, starts)
        visible = visible if sinks is None else F.pad(visible, (1, 0), value=True)
        # The back end that takes a mask needs a key head for each query head.
        k, v = (x.repeat_interleave(q.shape[2] // x.shape[2], 2) for x in (k, v))
    if sinks is not None:
        q, k, v = with_sink_token(q, k, v, sinks)
    if visible is None and mask == "causal" and k.shape[1] > q.shape[1]:
        visible = causal_lower_right(q.shape[1], k.shape[1])
    output = F.scaled_dot_product_attention(
        *(x.transpose(1, 2) for x in (q, k, v)),
        attn_mask=visible,
        is_causal=visible is None and mask == "causal",
        scale=scale,
        enable_gqa=True,
    )
    return output.transpose(1, 2)[..., : shape[-1]].contiguous().view(shape)
