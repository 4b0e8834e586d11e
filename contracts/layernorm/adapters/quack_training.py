# SPDX-License-Identifier: Apache-2.0
import torch
from quack.rmsnorm import layernorm_bwd, layernorm_fwd


class LayerNorm(torch.autograd.Function):
    """QuACK has both kernels, and leaves joining them to the caller."""

    @staticmethod
    def forward(context, x, weight, bias, eps):
        y, rstd, mean = layernorm_fwd(x, weight, bias, eps, return_rstd=True, return_mean=True)
        context.save_for_backward(x, weight, rstd, mean)
        return y

    @staticmethod
    def backward(context, grad_y):
        x, weight, rstd, mean = context.saved_tensors
        return *layernorm_bwd(x, weight, grad_y.contiguous(), rstd, mean), None


def run(x, weight, bias, eps):
    return LayerNorm.apply(x.contiguous(), weight.float(), bias.float(), eps)
