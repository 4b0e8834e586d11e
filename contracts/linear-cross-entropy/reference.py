# SPDX-License-Identifier: Apache-2.0
import math

import torch

IGNORED = -100
MAX_LOGITS = 2**28


def static_inputs(hidden, vocab, dtype, device):
    return {"weight": torch.randn(vocab, hidden, dtype=dtype, device=device).mul_(hidden**-0.5)}


def inputs(tokens, hidden, vocab, weight, dtype, device):
    # One token holds about half of a row's mass, so that a kernel which misses it is wrong.
    # In the first row, that token is in the last tile.
    favourites, others = torch.randint(vocab, (2, tokens), device=device)
    favourites[0] = vocab - 1
    x = torch.randn(tokens, hidden, device=device) + math.log(vocab) * weight[favourites].float()
    # The share of right guesses differs between calls, so that the mean loss does too.
    is_right = torch.rand(tokens, device=device) < 0.25 + 0.5 * torch.rand((), device=device)
    labels = favourites.where(is_right, others)
    labels.masked_fill_(torch.rand(tokens, device=device) < 0.1, IGNORED)
    # The first label always counts.
    labels[0] = others[0]
    return {"x": x.to(dtype), "labels": labels}


def reference(x, weight, labels):
    counted = (labels != IGNORED).nonzero()[:, 0]
    weight, total = weight.float(), 0
    for rows in counted.split(max(MAX_LOGITS // len(weight), 1)):
        total -= (x[rows].float() @ weight.T).log_softmax(-1).gather(1, labels[rows, None]).sum()
    return total / len(counted)
