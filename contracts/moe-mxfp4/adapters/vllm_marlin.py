# SPDX-License-Identifier: Apache-2.0
from types import SimpleNamespace

import torch.nn.functional as F
from vllm.model_executor.layers.fused_moe.activation import MoEActivation
from vllm.model_executor.layers.fused_moe.experts.marlin_moe import fused_marlin_moe
from vllm.model_executor.layers.quantization.utils import marlin_utils, marlin_utils_fp4
from vllm.scalar_type import scalar_types

BLOCKS_PER_SM = 4


def setup(
    w_gate_up,
    w_down,
    gate_up_scale,
    down_scale,
    gate_up_bias,
    down_bias,
    hidden,
    intermediate,
    dtype,
):
    # vLLM pads to these multiples for Marlin's tiles.
    wider, deeper = -hidden % 256, -intermediate % 128
    gate_up, down, *scales, first_bias, second_bias = (
        marlin_utils_fp4.prepare_moe_mxfp4_layer_for_marlin(
            SimpleNamespace(params_dtype=dtype),
            F.pad(w_gate_up, (0, wider // 2, 0, 2 * deeper)),
            F.pad(w_down, (0, deeper // 2, 0, wider)),
            F.pad(gate_up_scale, (0, wider // 32, 0, 2 * deeper)),
            F.pad(down_scale, (0, deeper // 32, 0, wider)),
            F.pad(gate_up_bias, (0, 2 * deeper)),
            F.pad(down_bias, (0, wider)),
        )
    )
    locks = marlin_utils.marlin_make_workspace_new(w_down.device, BLOCKS_PER_SM)
    return (gate_up, down, first_bias, second_bias, *scales), locks, wider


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
    packed, locks, wider = state
    y = fused_marlin_moe(
        *(F.pad(x, (0, wider)) if wider else x, *packed, expert_weights, expert_ids),
        quant_type_id=scalar_types.float4_e2m1f.id,
        activation=MoEActivation.SWIGLUOAI,
        workspace=locks,
    )
    return y[:, : x.shape[1]]
