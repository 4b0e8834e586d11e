# SPDX-License-Identifier: Apache-2.0
import torch

MAX_SCORES = 2**28


def gradients(grad_output, q, k, v):
    """Autograd would keep every score. This takes a block of queries at a time."""
    batch, tokens, q_heads, head_dim = q.shape
    kv_heads, scale = k.shape[2], head_dim**-0.5
    group = q_heads // kv_heads

    def by_kv_head(x):
        """Each key head gets the rows of all its queries, token by token."""
        return x.float().unflatten(2, (kv_heads, -1)).transpose(1, 2).flatten(2, 3).contiguous()

    def by_token(x):
        return x.unflatten(2, (tokens, -1)).transpose(1, 2).flatten(2, 3).contiguous()

    grad_output, q, k, v = map(by_kv_head, (grad_output, q, k, v))
    output, grad_q, grad_k, grad_v = map(torch.zeros_like, (q, q, k, v))
    step = min(max(MAX_SCORES // (batch * q_heads * tokens), 1), tokens)
    future = torch.ones(step, step, dtype=torch.bool, device=q.device).triu(1)
    future = future.repeat_interleave(group, 0)
    for start in range(0, tokens, step):
        end = min(start + step, tokens)
        rows, keys, values = slice(start * group, end * group), k[:, :, :end], v[:, :, :end]
        queries, given = q[:, :, rows], grad_output[:, :, rows]
        # The scale comes last, so that the product's factors are exact in TF32.
        scores = (queries @ keys.mT).mul_(scale)
        scores[..., start:].masked_fill_(future[: (end - start) * group, : end - start], -torch.inf)
        weights = scores.softmax(-1)
        del scores
        output[:, :, rows] = weights @ values
        grad_v[:, :, :end] += weights.mT @ given
        grad_scores = (given @ values.mT).mul_(weights)
        grad_scores.addcmul_(weights, grad_scores.sum(-1, keepdim=True), value=-1)
        grad_q[:, :, rows] = grad_scores @ keys * scale
        grad_k[:, :, :end] += grad_scores.mT @ queries * scale
    return tuple(map(by_token, (output, grad_q, grad_k, grad_v)))
