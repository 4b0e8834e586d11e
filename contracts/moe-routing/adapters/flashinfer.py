# SPDX-License-Identifier: Apache-2.0
import torch
from flashinfer.fused_moe import fused_topk_deepseek

OPTIONS = ["scoring", "groups", "top_groups"]


def run(logits, top_k, bias, groups, top_groups):
    # It writes weights only in the logits' dtype.
    weights = logits.new_empty(logits.shape[0], top_k)
    ids = torch.empty_like(weights, dtype=torch.int32)
    fused_topk_deepseek(logits, bias, groups, top_groups, top_k, 1.0, weights, ids)
    return weights.float(), ids
