# SPDX-License-Identifier: Apache-2.0
import torch

# A single row takes other paths than a batch does. The last block of the weight is half full.
CASES = [{"m": 68, "n": 1088, "k": 1024}, {"m": 1, "n": 1088, "k": 1024}]


def subnormal_values(x, x_scale):
    """Activations are so small that the format keeps fewer than its three bits of them."""
    return {"x": (x.float() / 2**14).to(x.dtype), "x_scale": x_scale * 2**14}


def small_weight_scales(x_scale, weight_scale):
    """The weight's scales are about 1e-9, too small for fp16, and the activations' about 1,000."""
    x_scale *= 1e5
    weight_scale *= 1e-5


def zero_scales(x_scale, weight_scale):
    """Some blocks of the activations and of the weight have a scale of 0."""
    x_scale[::2] = 0
    weight_scale[:, 1] = 0


def large_outputs(x_scale, dtype):
    """Outputs are large: about a million, which no fp16 sum can hold, or 100 in fp16."""
    x_scale *= 100 if dtype == torch.float16 else 1e6
