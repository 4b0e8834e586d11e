# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

MAX_SCORES = 2**28


def static_inputs(batch, tokens, q_heads, sinks, lengths, device):
    static = {}
    if sinks == "learned":
        # Checkpoints keep them in bfloat16.
        static["sinks"] = (2 + 3 * torch.rand(q_heads, device=device)).bfloat16().float()
    if lengths == "mixed":
        # The lengths rise in even steps, and are then shuffled.
        rising = (tokens * torch.arange(batch + 1, device=device) ** 2 // batch).diff()
        shuffled = rising[torch.randperm(batch, device=device)]
        static["starts"] = F.pad(shuffled.cumsum(0), (1, 0)).int()
    return static


def inputs(batch, tokens, q_heads, kv_heads, head_dim, prefix, value_dim, dtype, device):
    def draw(*shape):
        return torch.randn(batch, *shape, dtype=dtype, device=device)

    return {
        # Scores have a deviation of 2. Flatter ones would hide a missing key in the average.
        "q": 2 * draw(tokens, q_heads, head_dim),
        "k": draw(prefix + tokens, kv_heads, head_dim),
        "v": draw(prefix + tokens, kv_heads, value_dim or head_dim),
    }


def reference(q, k, v, window=0, sinks=None, mask="causal", starts=None):
    if starts is not None:
        prompts = (x.flatten(0, 1)[None].split(starts.diff().tolist(), 1) for x in (q, k, v))
        outputs = [reference(*one, window, sinks, mask) for one in zip(*prompts, strict=True)]
        return torch.cat(outputs, 1).view(*q.shape[:3], -1)

    batch, tokens, q_heads, head_dim = q.shape
    group, keys = q_heads // k.shape[2], k.shape[1]
    q = q.float().transpose(1, 2) * head_dim**-0.5
    k, v = (x.float().transpose(1, 2).repeat_interleave(group, 1) for x in (k, v))
    positions = torch.arange(keys, device=q.device)
    blocks, start = [], keys - tokens
    for queries in q.split(max(MAX_SCORES // (batch * q_heads * keys), 1), 2):
        end = start + queries.shape[2]
        seen = slice(max(start + 1 - (window or keys), 0), end if mask == "causal" else keys)
        scores = queries @ k[:, :, seen].mT
        ages = positions[start:end, None] - positions[seen]
        if window:
            scores.masked_fill_(ages >= window, -torch.inf)
        if mask == "causal":
            scores[..., start - end :].masked_fill_(ages[:, start - end :] < 0, -torch.inf)
        block = scores.softmax(-1) @ v[:, :, seen]
        if sinks is not None:
            block = block * (scores.logsumexp(-1) - sinks[:, None]).sigmoid()[..., None]
        blocks.append(block.transpose(1, 2))
        start = end
    return torch.cat(blocks, 1).contiguous()
