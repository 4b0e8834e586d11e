# SPDX-License-Identifier: Apache-2.0
import torch
import vllm._C_stable_libtorch  # noqa: F401 (it registers torch.ops._C)


def run(x, residual, weight, eps):
    torch.ops._C.fused_add_rms_norm(x, residual, weight, eps)
    return x, residual
