# SPDX-License-Identifier: Apache-2.0
import flag_gems
import torch

OPTIONS = ["scoring", "groups", "top_groups"]
RENORMALIZE, FACTOR, SIGMOID = True, 1.0, 1


def run(logits, top_k, bias=None, groups=1, top_groups=1):
    if bias is not None:
        # It would round the bias, and each rating, to the logits' dtype.
        return flag_gems.grouped_topk(
            logits.float(), groups, top_groups, top_k, RENORMALIZE, FACTOR, bias, SIGMOID
        )
    weights = logits.new_empty(logits.shape[0], top_k, dtype=torch.float32)
    ids = torch.empty_like(weights, dtype=torch.int32)
    flag_gems.topk_softmax(weights, ids, torch.empty_like(ids), logits, RENORMALIZE)
    return weights, ids
