# SPDX-License-Identifier: Apache-2.0
import torch

# Kernels may compute scores in the logits' dtype, or with the GPU's approximate tanh.
SLACKS = {torch.bfloat16: 2**-6, torch.float16: 2**-8, torch.float32: 2**-8}


def static_inputs(experts, scoring, device):
    return {"bias": torch.randn(experts, device=device).mul_(0.1)} if scoring == "sigmoid" else {}


def inputs(tokens, experts, dtype, device):
    return {"logits": torch.randn(tokens, experts, dtype=dtype, device=device)}


def scores_of(logits, bias):
    """Return the scores that weigh experts, at most 1, and the ratings that choose them."""
    wide = logits.float()
    if bias is None:
        scores = (wide - wide.amax(-1, keepdim=True)).exp()
        return scores, scores
    return wide.sigmoid(), wide.sigmoid() + bias


def group_ratings(ratings, groups):
    return ratings.unflatten(1, (groups, -1)).topk(2).values.sum(-1)


def marked(like, places):
    return torch.zeros_like(like, dtype=torch.bool).scatter_(1, places, True)


def only_in(ratings, is_open):
    """Give minus infinity to the experts of every group that is not open."""
    by_group = ratings.unflatten(1, (is_open.shape[1], -1))
    return by_group.where(is_open[..., None], -torch.inf).flatten(1)


def weights_of(scores, ids):
    chosen = scores.gather(1, ids)
    return chosen / chosen.sum(-1, keepdim=True)


def reference(logits, top_k, bias=None, groups=1, top_groups=1):
    scores, ratings = scores_of(logits, bias)
    if groups > 1:
        rated = group_ratings(ratings, groups)
        ratings = only_in(ratings, marked(rated, rated.topk(top_groups).indices))
    ids = ratings.topk(top_k).indices
    return weights_of(scores, ids), ids


def check(logits, top_k, output, bias=None, groups=1, top_groups=1):
    weights, given = output
    experts, slack = logits.shape[1], SLACKS[logits.dtype]
    ids = given.long().clamp(0, experts - 1)
    scores, ratings = scores_of(logits, bias)
    is_chosen = marked(ratings, ids)
    faults = {
        "have an id that is no expert's": (ids != given).any(1),
        "have an expert twice": is_chosen.sum(1) < top_k,
    }
    if top_groups < groups:
        rated = group_ratings(ratings, groups)
        last_in, first_out = rated.topk(top_groups + 1).values[:, -2:].split(1, 1)
        # A group near the edge counts as open only if the kernel chose from it.
        is_open = marked(rated, ids // (experts // groups)) | (rated > first_out + 2 * slack)
        is_poor = (is_open & (rated < last_in - 2 * slack)).any(1)
        faults["visit groups that are not the best"] = is_poor | (is_open.sum(1) > top_groups)
        ratings = only_in(ratings, is_open)
    best_left = ratings.masked_fill(is_chosen, -torch.inf).amax(1)
    faults["pass over a better expert"] = ratings.gather(1, ids).amin(1) < best_left - slack
    wanted = weights_of(scores, ids)
    is_near = (weights - wanted).abs() <= slack * (wanted + 1 / top_k)
    faults["have weights that are not their experts' shares of the scores"] = ~is_near.all(1)
    counts = torch.stack([*faults.values()]).sum(1).tolist()
    found = zip(faults, counts, strict=True)
    return next((f"{n} of {len(logits)} tokens {fault}" for fault, n in found if n), None)
