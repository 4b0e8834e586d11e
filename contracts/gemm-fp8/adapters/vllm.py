# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._C_stable_libtorch  # noqa: F401

OPTIONS = ["scales"]


def setup(dtype):
    return dtype


def run(x, weight, x_scale, weight_scale, state):
    y = x.new_empty(x.shape[0], weight.shape[0], dtype=state)
    torch.ops._C.cutlass_scaled_mm(y, x, weight.T, x_scale, weight_scale, None)
    return y
