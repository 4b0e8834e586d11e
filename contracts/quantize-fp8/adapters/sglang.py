# SPDX-License-Identifier: Apache-2.0
import torch
from sglang.kernels.ops.quantization.per_tensor_quant_fp8 import per_tensor_quant_fp8
from sglang.kernels.ops.quantization.per_token_group_quant import per_token_group_quant

OPTIONS = ["scales"]
BLOCK = 128


def run(x, scales):
    tokens, hidden = x.shape
    q = x.new_empty(tokens, hidden, dtype=torch.float8_e4m3fn)
    if scales == "block":
        scale = x.new_empty(hidden // BLOCK, tokens, dtype=torch.float32)
        per_token_group_quant(x, q, scale.T, BLOCK)
    else:
        # The kernel raises it with an atomic maximum.
        scale = x.new_zeros(1, 1, dtype=torch.float32)
        per_tensor_quant_fp8(x, q, scale)
    return q, scale
