# SPDX-License-Identifier: Apache-2.0
from liger_kernel.functional import rms_norm


def run(x, weight, eps):
    return rms_norm(x, weight, eps, impl="nvidia-cutedsl")
