# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._moe_C_stable_libtorch  # noqa: F401

OPTIONS = ["scoring", "groups", "top_groups"]
RENORMALIZE, FACTOR, SIGMOID = True, 1.0, 1


def run(logits, top_k, bias=None, groups=1, top_groups=1):
    if groups > 1:
        return torch.ops._moe_C.grouped_topk(
            logits, groups, top_groups, top_k, RENORMALIZE, FACTOR, bias, SIGMOID
        )
    weights = logits.new_empty(logits.shape[0], top_k, dtype=torch.float32)
    ids = torch.empty_like(weights, dtype=torch.int32)
    unused = torch.empty_like(ids)
    if bias is None:
        torch.ops._moe_C.topk_softmax(weights, ids, unused, logits, RENORMALIZE, None)
    else:
        torch.ops._moe_C.topk_sigmoid(weights, ids, unused, logits, RENORMALIZE, bias, FACTOR)
    return weights, ids
