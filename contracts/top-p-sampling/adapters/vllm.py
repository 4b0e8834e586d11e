# SPDX-License-Identifier: Apache-2.0
import torch
from vllm.v1.sample.ops.topk_topp_triton import apply_top_k_top_p_triton


def setup(tokens, top_p):
    return torch.full((tokens,), top_p, device="cuda")


def run(probabilities, top_p, state):
    # vLLM masks logits, and then draws by dividing by exponential noise.
    kept = apply_top_k_top_p_triton(probabilities.log(), None, state).exp_()
    return kept.div_(torch.empty_like(kept).exponential_()).argmax(-1).int()
