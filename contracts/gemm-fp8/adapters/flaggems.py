# SPDX-License-Identifier: Apache-2.0
import flag_gems

OPTIONS = ["scales"]


def setup(dtype):
    return dtype


def run(x, weight, x_scale, weight_scale, state):
    y = x.new_empty(x.shape[0], weight.shape[0], dtype=state)
    flag_gems.cutlass_scaled_mm(y, x, weight.T, x_scale, weight_scale)
    return y
