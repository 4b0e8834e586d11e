# SPDX-License-Identifier: Apache-2.0
from liger_kernel.functional import layer_norm


def run(x, weight, bias, eps):
    return layer_norm(x, weight, bias, eps, impl="nvidia-cutedsl")
