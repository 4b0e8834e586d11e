# SPDX-License-Identifier: Apache-2.0
from flashinfer import autotune, bmm_fp8


def setup(weight, weight_scale, m, dtype):
    columns = weight[None].transpose(1, 2)
    # It picks among cuBLAS's algorithms by timing them, as it does when a server starts.
    with autotune(tuning_buckets=(m,)):
        bmm_fp8(weight.new_zeros(1, m, weight.shape[1]), columns, weight_scale, weight_scale, dtype)
    return columns, dtype


def run(x, weight, x_scale, weight_scale, state):
    columns, dtype = state
    return bmm_fp8(x[None], columns, x_scale, weight_scale, dtype)[0]
