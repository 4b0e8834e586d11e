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
