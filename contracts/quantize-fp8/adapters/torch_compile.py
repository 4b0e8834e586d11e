# SPDX-License-Identifier: Apache-2.0
import torch

OPTIONS = ["scales"]
BLOCK, LARGEST, MIN_SCALE = 128, 448, 1e-12

# One kernel for each shape is the compiler's best showing.
torch._dynamo.config.recompile_limit = 256


@torch.compile(dynamic=False, fullgraph=True)
def run(x, scales="token"):
    tokens, hidden = x.shape
    shapes = {"token": (tokens, 1, hidden), "tensor": (1, 1, -1), "block": (tokens, -1, BLOCK)}
    groups = x.reshape(shapes[scales])
    scale = (groups.abs().amax(-1).float() / LARGEST).clamp(min=MIN_SCALE)
    q = (groups / scale[..., None]).to(torch.float8_e4m3fn)
    return q.reshape(x.shape), scale.T.contiguous()
