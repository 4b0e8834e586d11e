# SPDX-License-Identifier: Apache-2.0
from cut_cross_entropy import linear_cross_entropy


def run(x, weight, labels):
    return linear_cross_entropy(x, weight, labels)
