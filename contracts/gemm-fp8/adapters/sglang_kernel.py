# SPDX-License-Identifier: Apache-2.0
from sgl_kernel import fp8_scaled_mm

OPTIONS = ["scales"]


def setup(dtype):
    return dtype


def run(x, weight, x_scale, weight_scale, state):
    return fp8_scaled_mm(x, weight.T, x_scale, weight_scale, state)
