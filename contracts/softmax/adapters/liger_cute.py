# SPDX-License-Identifier: Apache-2.0
from liger_kernel.functional import softmax


def run(logits):
    return softmax(logits, impl="nvidia-cutedsl")
