# SPDX-License-Identifier: Apache-2.0
from fla.modules.fused_cross_entropy import cross_entropy_loss


def run(logits, labels):
    loss, _z_loss = cross_entropy_loss(logits, labels, inplace_backward=True)
    return loss
