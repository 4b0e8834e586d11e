# SPDX-License-Identifier: Apache-2.0
from vllm.model_executor.layers.fused_moe.config import fp8_w8a8_moe_quant_config
from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts

OPTIONS = ["scales"]


def setup(gate_up_scale, down_scale, scales):
    return fp8_w8a8_moe_quant_config(
        gate_up_scale,
        down_scale,
        per_act_token_quant=scales == "token",
        per_out_ch_quant=scales == "token",
        block_shape=[128, 128] if scales == "block" else None,
    )


def run(x, expert_ids, expert_weights, w_gate_up, w_down, gate_up_scale, down_scale, state):
    return fused_experts(x, w_gate_up, w_down, expert_weights, expert_ids, quant_config=state)
