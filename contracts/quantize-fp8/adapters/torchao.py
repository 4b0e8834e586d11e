# SPDX-License-Identifier: Apache-2.0
import torch
from torchao.prototype.blockwise_fp8_training.kernels import triton_fp8_blockwise_act_quant_lhs

OPTIONS = ["scales"]
TUNING_TOKENS = 4096


def setup(hidden, dtype):
    # It tunes once for each `hidden`, so the first case would choose for all the others.
    x = torch.ones(TUNING_TOKENS, hidden, dtype=dtype, device="cuda")
    triton_fp8_blockwise_act_quant_lhs(x)


def run(x, scales, state):
    q, scale = triton_fp8_blockwise_act_quant_lhs(x)
    return q, scale.T
