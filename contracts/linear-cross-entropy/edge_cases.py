# SPDX-License-Identifier: Apache-2.0
CASES = [{"tokens": 259, "hidden": 256, "vocab": 2048}]
ODD_CASES = [{"tokens": 3, "hidden": 72, "vocab": 61}]


def long_prompt(labels):
    """All but the last three labels are ignored, as a prompt's are, so whole chunks have none."""
    labels[:-3] = -100
    labels[-3:] = labels.new_tensor([5, 6, 7])


def labels_at_the_ends(labels, vocab):
    """The labels are the first and the last token, and none is ignored."""
    labels[::2] = 0
    labels[1::2] = vocab - 1


def large_logits(x, weight):
    """Every logit is 128, so its exponential overflows unless the maximum is taken off."""
    # Other terms would be lost to rounding beside this one.
    x.zero_()
    x[:, 0] = 1024
    weight[:, 0] = 0.125


def very_negative_logits(x, weight):
    """Every logit is -128, so its exponential vanishes beside a maximum that starts at 0."""
    x.zero_()
    x[:, 0] = -1024
    weight[:, 0] = 0.125


def negative_logits_of_an_odd_vocabulary(x, weight, *, tokens=3, hidden=320, vocab=1000):
    """Every logit is -16, so a vocabulary that is padded with logits of 0 loses its mass."""
    x.zero_()
    x[:, 0] = -128
    weight[:, 0] = 0.125


def low_temperature(x):
    """Logits are 8 times as far apart, so a label's probability can be 1e-30, and a cap shows."""
    x *= 8
