# SPDX-License-Identifier: Apache-2.0
import torch.nn.functional as F


def run(x, weight, labels):
    # Transformers widens the logits too.
    return F.cross_entropy(F.linear(x, weight).float(), labels)
