# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._C_stable_libtorch  # noqa: F401 (it registers torch.ops._C)


def run(x):
    y = x.new_empty(len(x), x.shape[1] // 2)
    torch.ops._C.silu_and_mul(y, x)
    return y
