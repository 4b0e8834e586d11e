# SPDX-License-Identifier: Apache-2.0
import torch

OPTIONS = ["scoring", "groups", "top_groups"]

# One kernel for each shape is the compiler's best showing.
torch._dynamo.config.recompile_limit = 256


@torch.compile(dynamic=False, fullgraph=True)
def run(logits, top_k, bias=None, groups=1, top_groups=1):
    if bias is None:
        best, ids = logits.topk(top_k, sorted=False)
        return best.softmax(-1, dtype=torch.float32), ids.int()
    scores = logits.float().sigmoid()
    ratings = scores + bias
    if groups > 1:
        by_group = ratings.unflatten(1, (groups, -1))
        rated = by_group.topk(2, sorted=False).values.sum(-1)
        best = rated.topk(top_groups, sorted=False).indices
        penalty = torch.full_like(rated, -torch.inf).scatter(1, best, 0)
        ratings = (by_group + penalty[..., None]).flatten(1)
    ids = ratings.topk(top_k, sorted=False).indices
    chosen = scores.gather(1, ids)
    return chosen / chosen.sum(-1, keepdim=True), ids.int()
