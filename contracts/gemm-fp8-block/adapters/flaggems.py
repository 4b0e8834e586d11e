# SPDX-License-Identifier: Apache-2.0
import flag_gems


def setup(dtype):
    return dtype


def run(x, weight, x_scale, weight_scale, state):
    return flag_gems.w8a8_block_fp8_matmul(x, weight, x_scale.T, weight_scale, [128, 128], state)
