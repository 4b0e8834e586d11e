# SPDX-License-Identifier: Apache-2.0
import logging

import flag_gems

# The wheel of 5.0.2 lacks its tables of tuned tiles, and would log that in every timed call.
logging.getLogger("flag_gems.fused.fused_moe").setLevel(logging.ERROR)


def run(x, expert_ids, expert_weights, w_gate_up, w_down, gate_up_scale, down_scale):
    return flag_gems.outplace_fused_experts(
        *(x, w_gate_up, w_down, expert_weights, expert_ids),
        use_fp8_w8a8=True,
        w1_scale=gate_up_scale,
        w2_scale=down_scale,
        block_shape=[128, 128],
    )
