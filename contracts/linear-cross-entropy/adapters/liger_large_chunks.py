# SPDX-License-Identifier: Apache-2.0
from liger_kernel.transformers.functional import liger_fused_linear_cross_entropy


def run(x, weight, labels):
    # A chunk's logits may take 16 times the memory of `x`, and not once.
    return liger_fused_linear_cross_entropy(x, weight, labels, chunk_mem_const=16)
