# SPDX-License-Identifier: Apache-2.0
from quack import cross_entropy


def run(logits, labels):
    return cross_entropy(logits, labels, reduction="none", inplace_backward=True)
