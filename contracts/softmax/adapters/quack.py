# SPDX-License-Identifier: Apache-2.0
from quack import softmax


def run(logits):
    return softmax(logits)
