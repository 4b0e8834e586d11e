# SPDX-License-Identifier: Apache-2.0
import torch

# Earlier GPUs cannot multiply in fp8.
FP8_CAPABILITY = (8, 9)


def setup(dtype):
    return dtype


def run(x, weight, x_scale, weight_scale, state):
    """`_scaled_mm` has no gradient, and takes only some devices and layouts."""
    inputs = (x, weight, x_scale, weight_scale)
    needs_gradient = torch.is_grad_enabled() and any(one.requires_grad for one in inputs)
    has_fp8 = x.is_cuda and torch.cuda.get_device_capability(x.device) >= FP8_CAPABILITY
    x_scale, weight_scale = x_scale.contiguous()[:, None], weight_scale.contiguous()[None]
    if needs_gradient or not has_fp8:
        return ((x.float() * x_scale) @ (weight.float().T * weight_scale)).to(state)
    columns = weight.contiguous().T
    return torch._scaled_mm(x.contiguous(), columns, x_scale, weight_scale, out_dtype=state)
