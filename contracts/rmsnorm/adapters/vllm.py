# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._C_stable_libtorch  # noqa: F401 (it registers torch.ops._C)


def run(x, weight, eps):
    y = x.new_empty(x.shape)
    torch.ops._C.rms_norm(y, x, weight, eps)
    return y
