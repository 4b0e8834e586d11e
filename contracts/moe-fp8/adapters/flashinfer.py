# SPDX-License-Identifier: Apache-2.0
import torch
from flashinfer.fused_moe import cutlass_fused_moe


def gate_last(both):
    return torch.cat(both.chunk(2, 1)[::-1], 1)


def setup(w_gate_up, gate_up_scale):
    return gate_last(w_gate_up.view(torch.uint8)).view(w_gate_up.dtype), gate_last(gate_up_scale)


def run(x, expert_ids, expert_weights, w_gate_up, w_down, gate_up_scale, down_scale, state):
    (w_up_gate, up_gate_scale), y = state, x.new_empty(x.shape)
    cutlass_fused_moe(
        *(x, expert_ids, expert_weights, w_up_gate, w_down, x.dtype),
        quant_scales=[up_gate_scale, down_scale],
        output=y,
        use_deepseek_fp8_block_scale=True,
    )
    return y
