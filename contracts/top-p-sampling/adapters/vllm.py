# SPDX-License-Identifier: Apache-2.0
import torch
from vllm.v1.sample.ops.topk_topp_triton import apply_top_k_top_p_triton

OPTIONS = ["top_k"]


def setup(tokens, top_p, top_k):
    counts = torch.full((tokens,), top_k, dtype=torch.int32, device="cuda") if top_k else None
    return counts, torch.full((tokens,), top_p, device="cuda")


def run(probabilities, top_p, state, top_k=0):
    # vLLM masks logits, and then draws by dividing by exponential noise.
    kept = apply_top_k_top_p_triton(probabilities.log(), *state).exp_()
    return kept.div_(torch.empty_like(kept).exponential_()).argmax(-1).int()
