# SPDX-License-Identifier: Apache-2.0
import torch
from sgl_kernel import sgl_per_token_group_quant_8bit, sgl_per_token_quant_fp8

OPTIONS = ["scales"]
BLOCK, LARGEST, MIN_MAGNITUDE = 128, 448.0, 1e-10


def run(x, scales="token"):
    tokens, hidden = x.shape
    q = x.new_empty(tokens, hidden, dtype=torch.float8_e4m3fn)
    if scales == "block":
        scale = x.new_empty(hidden // BLOCK, tokens, dtype=torch.float32)
        sgl_per_token_group_quant_8bit(x, q, scale.T, BLOCK, MIN_MAGNITUDE, -LARGEST, LARGEST)
    else:
        scale = x.new_empty(1, tokens, dtype=torch.float32)
        sgl_per_token_quant_fp8(x, q, scale)
    return q, scale
