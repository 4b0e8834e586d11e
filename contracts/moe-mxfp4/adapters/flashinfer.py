# SPDX-License-Identifier: Apache-2.0
from functools import partial

import torch
import torch.nn.functional as F
from flashinfer import autotune
from flashinfer.fused_moe import cutlass_fused_moe
from flashinfer.fused_moe import interleave_moe_scales_for_sm90_mixed_gemm as pack_scales
from flashinfer.fused_moe import interleave_moe_weights_for_sm90_mixed_gemm as pack_weights

TILE = 128
SWIGLU = {"swiglu_alpha": 1.702, "swiglu_beta": 1.0, "swiglu_limit": 7.0}


def gate_last(both):
    return torch.cat([both[:, 1::2], both[:, ::2]], 1)


def setup(
    w_gate_up, w_down, gate_up_scale, down_scale, gate_up_bias, down_bias, tokens, top_k, dtype
):
    experts, hidden = down_bias.shape
    wider, deeper = -hidden % TILE, -(w_gate_up.shape[1] // 2) % TILE
    call = partial(
        cutlass_fused_moe,
        fc1_expert_weights=pack_weights(
            gate_last(F.pad(w_gate_up, (0, wider // 2, 0, 2 * deeper)))
        ),
        fc2_expert_weights=pack_weights(F.pad(w_down, (0, deeper // 2, 0, wider))),
        quant_scales=[
            pack_scales(gate_last(F.pad(gate_up_scale, (0, wider // 32, 0, 2 * deeper)))),
            pack_scales(F.pad(down_scale, (0, deeper // 32, 0, wider))),
        ],
        fc1_expert_biases=gate_last(F.pad(gate_up_bias, (0, 2 * deeper))),
        fc2_expert_biases=F.pad(down_bias, (0, wider)),
        output_dtype=dtype,
        use_w4_group_scaling=True,
        **{name: torch.full([experts], one, device=w_down.device) for name, one in SWIGLU.items()},
    )
    # It picks its tiles by timing them, as it does when a server starts.
    ids = torch.arange(top_k, dtype=torch.int32, device=w_down.device).repeat(tokens, 1)
    with autotune(tuning_buckets=(tokens,)):
        call(torch.randn(tokens, hidden + wider, dtype=dtype, device=ids.device), ids, ids.float())
    return call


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
    hidden = x.shape[1]
    padded = F.pad(x, (0, -hidden % TILE)) if hidden % TILE else x
    y = padded.new_empty(padded.shape)
    state(padded, expert_ids, expert_weights, output=y)
    return y[:, :hidden]
