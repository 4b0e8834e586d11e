# SPDX-License-Identifier: Apache-2.0
from types import SimpleNamespace

from vllm.model_executor.layers.fused_moe.config import mxfp4_w4a16_moe_quant_config
from vllm.model_executor.layers.fused_moe.experts.gpt_oss_triton_kernels_moe import (
    make_routing_data,
    triton_kernel_fused_experts,
)
from vllm.model_executor.layers.fused_moe.oracle import mxfp4


def setup(w_gate_up, w_down, gate_up_scale, down_scale, gate_up_bias, down_bias):
    stored = {
        "w13_weight": w_gate_up,
        "w2_weight": w_down,
        "w13_weight_scale": gate_up_scale,
        "w2_weight_scale": down_scale,
        "w13_bias": gate_up_bias,
        "w2_bias": down_bias,
    }
    # It deletes the stored weights from the layer that it is given.
    gate_up, down, *scales_and_biases = mxfp4.convert_gpt_oss_weight_to_mxfp4_moe_kernel_format(
        mxfp4.Mxfp4MoeBackend.TRITON, SimpleNamespace(**stored), **stored
    )
    return gate_up, down, mxfp4_w4a16_moe_quant_config(*scales_and_biases)


def run(
    x,
    expert_ids,
    expert_weights,
    w_gate_up,
    w_down,
    gate_up_scale,
    down_scale,
    gate_up_bias,
    down_bias,
    state,
):
    gate_up, down, config = state
    routing = make_routing_data(expert_ids, expert_weights, len(w_down))
    return triton_kernel_fused_experts(
        x.new_empty(x.shape), x, gate_up, down, *routing, expert_ids.shape[1], quant_config=config
    )
