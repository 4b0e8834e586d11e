# SPDX-License-Identifier: Apache-2.0
from quack import rmsnorm


def run(x, residual, weight, eps):
    return rmsnorm(x, weight, residual=residual, eps=eps, prenorm=True)
