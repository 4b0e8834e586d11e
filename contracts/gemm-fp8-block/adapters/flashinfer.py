# SPDX-License-Identifier: Apache-2.0
import torch.nn.functional as F
from flashinfer.gemm import fp8_blockscale_gemm_sm90

# Its kernel takes each row of `x_scale` to be a multiple of this long, and does not check.
ALIGNMENT = 4


def run(x, weight, x_scale, weight_scale):
    if missing := -len(x) % ALIGNMENT:
        x_scale = F.pad(x_scale, (0, missing))
    return fp8_blockscale_gemm_sm90(x, weight, x_scale, weight_scale)
