# SPDX-License-Identifier: Apache-2.0
from liger_kernel.functional import fused_add_rms_norm


def run(x, residual, weight, eps):
    return fused_add_rms_norm(x, residual, weight, eps, impl="nvidia-cutedsl")
