# SPDX-License-Identifier: Apache-2.0
from liger_kernel.functional import cross_entropy


def run(logits, labels):
    # It checks the labels on the host, and so waits for the GPU.
    loss, *_ = cross_entropy(logits, labels, reduction="none", impl="nvidia-cutedsl")
    return loss.float()
