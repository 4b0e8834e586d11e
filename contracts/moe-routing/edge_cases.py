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


def peaked_logits(logits):
    """One logit is 120 above the rest, whose scores vanish, so a 0 cannot mark a chosen expert."""
    logits[:, 5] += 120


def large_bias(bias, *, experts=256, scoring="sigmoid", groups=8, top_groups=4):
    """The bias lies near 20, where 16 bits no longer tell the experts' ratings apart."""
    bias += 20


def large_sigmoid_logits(logits, *, experts=256, scoring="sigmoid", groups=8, top_groups=4):
    """Every 64th logit is about 100, where a sigmoid that is made of exponentials overflows."""
    logits[:, ::64] += 100
