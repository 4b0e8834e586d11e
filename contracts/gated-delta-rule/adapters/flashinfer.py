# SPDX-License-Identifier: Apache-2.0
import torch
from flashinfer.gdn_prefill import chunk_gated_delta_rule


def setup(batch, tokens):
    return tokens * torch.arange(batch + 1, device="cuda")


def run(q, k, v, g, beta, initial_state, state):
    # It takes the sequences end to end, and the decay itself in place of its logarithm.
    output, final_state = chunk_gated_delta_rule(
        *(x.flatten(0, 1) for x in (q, k, v, g.exp(), beta)),
        initial_state=initial_state,
        output_final_state=True,
        cu_seqlens=state,
    )
    return output.view(v.shape), final_state
