# SPDX-License-Identifier: Apache-2.0
from quack import rmsnorm


def run(x, weight, eps):
    return rmsnorm(x, weight, eps=eps)
