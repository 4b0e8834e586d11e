# SPDX-License-Identifier: Apache-2.0
import torch


def gradients(grad_loss, logits, labels):
    """Autograd would hold four copies of the logits, and subtract a rounded sum from each."""
    chances = logits.log_softmax(-1, dtype=torch.float32)
    loss = -chances.gather(1, labels[:, None])
    chances.exp_().scatter_(1, labels[:, None], (-loss).expm1())
    return loss[:, 0], chances.mul_(grad_loss[:, None])
