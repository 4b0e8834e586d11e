# SPDX-License-Identifier: Apache-2.0
import torch
from vllm.third_party.flash_linear_attention.ops import fused_recurrent_gated_delta_rule


def setup(batch):
    return torch.arange(batch + 1, dtype=torch.int32, device="cuda")


def run(q, k, v, g, beta, initial_state, state):
    # It takes the sequences end to end. In place, it would skip the first state as padding.
    output, final_state = fused_recurrent_gated_delta_rule(
        *(x.transpose(0, 1) for x in (q, k, v, g, beta)),
        initial_state=initial_state.contiguous(),
        inplace_final_state=False,
        cu_seqlens=state,
    )
    return output.transpose(0, 1), final_state
