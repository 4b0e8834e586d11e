# SPDX-License-Identifier: Apache-2.0
from liger_kernel.transformers.functional import liger_fused_linear_cross_entropy


def run(x, weight, labels):
    return liger_fused_linear_cross_entropy(x, weight, labels)
