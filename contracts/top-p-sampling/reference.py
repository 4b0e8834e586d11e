# SPDX-License-Identifier: Apache-2.0
import math

import torch

# How far a kernel's sums may move the edge of the nucleus.
SLACK = 1e-3
# The chance, at most, that one call of a correct kernel is refused.
FALSE_ALARM = 1e-10


def static_inputs():
    return {"top_p": 0.9}


def inputs(tokens, vocab, dtype, device):
    # A wider vocabulary needs more spread to keep its nucleus a small part of it.
    logits = math.log(vocab) / 4 * torch.randn(tokens, vocab, device=device)
    return {"probabilities": logits.to(dtype).float().softmax(-1)}


def reference(probabilities, top_p, top_k=0):
    ordered, order = probabilities.topk(top_k) if top_k else probabilities.sort(descending=True)
    nucleus = ordered * (ordered.cumsum(-1) - ordered < top_p * ordered.sum(-1, keepdim=True))
    return order.gather(1, torch.multinomial(nucleus, 1))[:, 0].int()


def check(probabilities, top_p, output, top_k=0):
    tokens, vocab = probabilities.shape
    if ((output < 0) | (output >= vocab)).any():
        return "A sample is not a token of the vocabulary."

    def mass(chosen):
        return (probabilities * chosen).sum(-1, dtype=torch.float64)

    # Ties and slack leave the mass that a row's nucleus must reach between these two.
    ordered = probabilities.sort(descending=True).values[:, : top_k or vocab]
    cumulative, lowest = ordered.cumsum(-1, dtype=torch.float64), ordered[:, -1:]
    low_goal = (top_p - SLACK) * cumulative[:, -1]
    high_goal = (top_p + SLACK) * mass(probabilities >= lowest)

    sampled = probabilities.gather(1, output.long()[:, None])
    above, through = mass(probabilities > sampled), mass(probabilities >= sampled)
    if outside := int(((above >= high_goal) | (sampled < lowest)[:, 0]).sum()):
        return f"{outside} of {tokens} samples lie outside the nucleus."

    def edge(goal):
        return (cumulative < goal[:, None]).sum(-1, keepdim=True).clamp(max=ordered.shape[1] - 1)

    least = cumulative.gather(1, edge(low_goal))[:, 0]
    most = mass(probabilities >= ordered.gather(1, edge(high_goal)))

    # A right sample's place in its nucleus is uniform on [0, 1], and lies between these bounds.
    # The Dvoretzky-Kiefer-Wolfowitz inequality limits how far sorted places stray from even steps.
    earliest, latest = (above / most).sort().values, (through / least).sort().values
    steps = torch.arange(tokens + 1, device=output.device) / tokens
    limit = math.sqrt(math.log(2 / FALSE_ALARM) / (2 * tokens))
    if (steps[1:] - latest).max() > limit:
        return "The samples favour the most likely tokens more than their probabilities do."
    if (earliest - steps[:-1]).max() > limit:
        return "The samples favour the least likely tokens more than their probabilities do."
    return None
