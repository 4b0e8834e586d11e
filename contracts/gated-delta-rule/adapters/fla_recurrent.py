# SPDX-License-Identifier: Apache-2.0
from fla.ops.gated_delta_rule import fused_recurrent_gated_delta_rule


def run(q, k, v, g, beta, initial_state):
    return fused_recurrent_gated_delta_rule(
        q,
        k,
        v,
        g=g,
        beta=beta,
        initial_state=initial_state,
        output_final_state=True,
        state_v_first=True,
    )
