# SPDX-License-Identifier: Apache-2.0

CASES = [{"tokens": 67, "experts": 128, "top_k": 8}]


def equal_logits(logits):
    """All of every other token's logits are 0, as those of padding are, so all experts tie."""
    logits[::2] = 0


def large_logits(logits):
    """Logits are about 100, so their exponentials overflow."""
    logits += 100


def negative_logits(logits, *, scoring="softmax"):
    """Logits are about -200, so their exponentials vanish."""
    logits -= 200


def negative_bias(bias, *, experts=256, scoring="sigmoid", groups=8, top_groups=4):
    """The bias makes every rating negative, so a group that is hidden by a 0 would win."""
    bias -= 1.5
