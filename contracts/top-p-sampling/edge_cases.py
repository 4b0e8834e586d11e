# SPDX-License-Identifier: Apache-2.0
import math

import torch

# The widest of the timed vocabularies has more tokens than 17 bits can count.
CASES = [{"tokens": 2, "vocab": 151936}]
ODD_CASES = [{"tokens": 3, "vocab": 61}]
# How far a kernel's sums may move the edge of the nucleus.
SLACK = 1e-3
# The chance, at most, that one edge case accuses a correct kernel.
FALSE_ALARM = 1e-10
# Where a right sampler repeats a token less than once in all its calls, this many are no chance.
MAX_REPEATS = 12


def _few_tokens(probabilities, shares):
    """Give each row's mass to a few tokens, anywhere in the vocabulary."""
    places = torch.rand_like(probabilities).topk(len(shares)).indices
    shares = probabilities.new_tensor(shares).expand_as(places)
    probabilities.zero_().scatter_(1, places, shares)


def flat_rows(probabilities, *, tokens=1, calls=160):
    """All tokens are about as likely, so the nucleus has over 100,000. It is sampled 160 times."""
    probabilities.copy_((0.1 * torch.randn_like(probabilities)).softmax(-1))


def equal_rows(probabilities, *, calls=16):
    """Both rows are the same and flat, as for two answers to one prompt. Each has its own draw."""
    probabilities[:] = (0.1 * torch.randn_like(probabilities[0])).softmax(-1)


def peaked_rows(probabilities, *, calls=48):
    """Three tokens have 0.46, 0.45 and 0.09, so the nucleus is the first two."""
    _few_tokens(probabilities, [0.46, 0.45, 0.09])


def tied_tokens(probabilities, *, calls=4):
    """Four tokens have a quarter each, so none is more likely than the nucleus's last."""
    _few_tokens(probabilities, [0.25] * 4)


def certain_token(probabilities, *, calls=4):
    """One token has all the mass: the first in one row, and the last in the other."""
    probabilities.zero_()
    probabilities[0, 0] = probabilities[1, -1] = 1


def half_top_p(probabilities, *, calls=16):
    """`top_p` is 0.5, and the likeliest token has 0.55."""
    _few_tokens(probabilities, [0.55, 0.45])
    return {"top_p": 0.5}


def tiny_top_p(*, calls=4):
    """`top_p` is 1e-6, which leaves only the likeliest token."""
    return {"top_p": 1e-6}


def whole_top_p(probabilities, *, calls=24):
    """`top_p` is 1, and the rows' mass is rounded to just under that. Most tokens have none."""
    _few_tokens(probabilities, [0.22, 0.21, 0.2, 0.19, 0.1799998])
    return {"top_p": 1.0}


def top_k_before_top_p(probabilities, *, top_k=2, calls=24):
    """Two tokens are kept, and the first has 0.6 of their mass but not of all. `top_p` is 0.5."""
    _few_tokens(probabilities, [0.3, 0.2, 0.18, 0.17, 0.15])
    return {"top_p": 0.5}


def top_k_beyond_the_mass(probabilities, *, top_k=20, calls=24):
    """`top_k` is 20 and `top_p` is 1, but only three tokens have any mass."""
    _few_tokens(probabilities, [0.4, 0.35, 0.25])
    return {"top_p": 1.0}


def check_calls(probabilities, top_p, outputs, top_k=0):
    """Judge the samples of all calls together, since any one token of a nucleus is right."""
    if top_k:
        # No edge case has likely tokens that tie at this edge.
        kept = probabilities * (probabilities >= probabilities.topk(top_k).values[:, -1:])
        probabilities = kept / kept.sum(-1, keepdim=True)
    samples, vocab = torch.stack(outputs, 1).long(), probabilities.shape[1]
    if ((samples < 0) | (samples >= vocab)).any():
        return "A sample is not a token of the vocabulary."
    ordered = probabilities.sort(descending=True).values
    masses = torch.nn.functional.pad(ordered.cumsum(-1, dtype=torch.float64), (1, 0))

    def mass_above(values, with_ties=False):
        return masses.gather(1, torch.searchsorted(-ordered, -values, right=with_ties))

    sampled = probabilities.gather(1, samples)
    above, through = mass_above(sampled), mass_above(sampled, with_ties=True)
    if outside := int(((above >= top_p + SLACK) | (sampled == 0)).sum()):
        return f"{outside} of {samples.numel()} samples lie outside the nucleus."

    def edge(share):
        return (masses[:, 1:] < share).sum(-1, keepdim=True).clamp(max=vocab - 1)

    # A right sample's place in its nucleus is uniform on [0, 1], and lies between these bounds.
    least = masses.gather(1, edge(top_p - SLACK) + 1)
    most = mass_above(ordered.gather(1, edge(top_p + SLACK)), with_ties=True)
    earliest, latest = (one.flatten().sort().values for one in (above / most, through / least))
    steps = torch.arange(len(latest) + 1, device=samples.device) / len(latest)
    limit = math.sqrt(math.log(2 / FALSE_ALARM) / (2 * len(latest)))
    calls = len(outputs)
    for row, values, mass in zip(samples, ordered, least, strict=True):
        expected_repeats = calls**2 / 2 * (values / mass).square().sum()
        if expected_repeats < 1 and calls - len(row.unique()) > MAX_REPEATS:
            return f"{calls} calls drew only {len(row.unique())} different tokens."
    expected_matches = calls * (probabilities[0] * probabilities[-1]).sum() / least.min() ** 2
    matches = int((samples[0] == samples[-1]).sum())
    if len(samples) > 1 and expected_matches < 1 and matches > MAX_REPEATS:
        return f"Two rows drew the same token in {matches} of {calls} calls."
    if (steps[1:] - latest).max() > limit:
        return "The samples favour the most likely tokens more than their probabilities do."
    if (earliest - steps[:-1]).max() > limit:
        return "The samples favour the least likely tokens more than their probabilities do."
    return None
