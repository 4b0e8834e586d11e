# SPDX-License-Identifier: Apache-2.0
import torch

IGNORED = -100
MAX_LOGITS = 2**28


def gradients(grad_loss, x, weight, labels):
    """Autograd would keep every logit. This takes a block of tokens at a time."""
    counted = (labels != IGNORED).nonzero()[:, 0]
    weight, total = weight.float(), 0
    grad_x, grad_weight = torch.zeros(x.shape, device=x.device), torch.zeros_like(weight)
    for rows in counted.split(max(MAX_LOGITS // len(weight), 1)):
        tokens, own = x[rows].float(), labels[rows, None]
        chances = (tokens @ weight.T).log_softmax(-1)
        chosen = chances.gather(1, own)
        total -= chosen.sum()
        grad_logits = chances.exp_().scatter_(1, own, chosen.expm1())
        grad_x[rows] = grad_logits @ weight
        grad_weight.addmm_(grad_logits.T, tokens)
    scale = grad_loss / len(counted)
    return total / len(counted), grad_x.mul_(scale), grad_weight.mul_(scale)
