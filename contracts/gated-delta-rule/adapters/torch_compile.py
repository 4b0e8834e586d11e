# SPDX-License-Identifier: Apache-2.0
import torch

# One kernel for each shape is the compiler's best showing.
torch._dynamo.config.recompile_limit = 256


@torch.compile(dynamic=False, fullgraph=True)
def run(q, k, v, g, beta, initial_state):
    group = v.shape[2] // k.shape[2]
    q, k = (x[:, 0, :, None].float().repeat_interleave(group, 1) for x in (q, k))
    state = initial_state * g[:, 0, :, None, None].exp()
    write = beta[:, 0, :, None] * (v[:, 0] - (state * k).sum(-1))
    state = state + write[..., None] * k
    return ((state * q).sum(-1) * q.shape[-1] ** -0.5)[:, None].to(v.dtype), state
