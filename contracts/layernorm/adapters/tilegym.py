# SPDX-License-Identifier: Apache-2.0
from tilegym.ops import layer_norm


def run(x, weight, bias, eps):
    return layer_norm(x, start_dim=1, end_dim=2, weight=weight, bias=bias, eps=eps)
