# SPDX-License-Identifier: Apache-2.0
from functools import partial

import torch
from flashinfer import autotune
from flashinfer.fused_moe import cutlass_fused_moe


def setup(w_gate_up, w_down, tokens, hidden, top_k, dtype):
    call = partial(
        cutlass_fused_moe,
        # It wants the gate's rows last.
        fc1_expert_weights=torch.cat(w_gate_up.chunk(2, 1)[::-1], 1),
        fc2_expert_weights=w_down,
        output_dtype=dtype,
        quant_scales=[],
    )
    # It picks its tiles by timing them, as it does when a server starts.
    ids = torch.arange(top_k, dtype=torch.int32, device=w_down.device).repeat(tokens, 1)
    with autotune(tuning_buckets=(tokens,)):
        call(torch.randn(tokens, hidden, dtype=dtype, device=ids.device), ids, ids.float())
    return call


def run(x, expert_ids, expert_weights, w_gate_up, w_down, state):
    y = x.new_empty(x.shape)
    state(x, expert_ids, expert_weights, output=y)
    return y
