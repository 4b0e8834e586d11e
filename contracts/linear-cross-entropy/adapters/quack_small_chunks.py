# SPDX-License-Identifier: Apache-2.0
from quack.linear_cross_entropy import chunked_linear_cross_entropy


def run(x, weight, labels):
    return chunked_linear_cross_entropy(x, weight, labels, chunk_size=1024)
