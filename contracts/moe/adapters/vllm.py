# SPDX-License-Identifier: Apache-2.0
from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts


def run(x, expert_ids, expert_weights, w_gate_up, w_down):
    return fused_experts(x, w_gate_up, w_down, expert_weights, expert_ids)
