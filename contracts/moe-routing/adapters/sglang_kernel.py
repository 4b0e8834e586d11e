# SPDX-License-Identifier: Apache-2.0
import torch
from sgl_kernel import topk_sigmoid, topk_softmax

OPTIONS = ["scoring"]


def run(logits, top_k, bias=None):
    weights = logits.new_empty(logits.shape[0], top_k, dtype=torch.float32)
    ids = torch.empty_like(weights, dtype=torch.int32)
    if bias is None:
        topk_softmax(weights, ids, logits, renormalize=True)
    else:
        topk_sigmoid(weights, ids, logits, renormalize=True, correction_bias=bias)
    return weights, ids
