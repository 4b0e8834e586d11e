# SPDX-License-Identifier: Apache-2.0
import torch
from sglang.kernels.ops.moe.moe_fused_gate import moe_fused_gate

OPTIONS = ["scoring", "groups", "top_groups"]


def setup(experts, bias):
    # The kernel always adds a bias.
    if bias is None:
        return torch.zeros(experts, dtype=torch.float32, device="cuda"), "softmax"
    return bias, "sigmoid"


def run(logits, top_k, state, bias=None, groups=1, top_groups=1):
    added, scoring = state
    return moe_fused_gate(
        logits, added, top_k, scoring, num_expert_group=groups, topk_group=top_groups
    )
