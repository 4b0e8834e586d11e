# SPDX-License-Identifier: Apache-2.0
import flag_gems
import torch

OPTIONS = ["scales"]


def run(x, scales):
    q, scale = flag_gems.per_token_group_quant_fp8(
        x, 128, dtype=torch.float8_e4m3fn, column_major_scales=True
    )
    return q, scale.T
