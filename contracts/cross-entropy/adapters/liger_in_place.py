# SPDX-License-Identifier: Apache-2.0
import torch
from liger_kernel.transformers.functional import liger_cross_entropy


def run(logits, labels):
    return liger_cross_entropy(
        logits, labels, reduction="none", loss_dtype=torch.float32, in_place=True
    )
