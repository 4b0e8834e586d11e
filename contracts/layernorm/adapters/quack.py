# SPDX-License-Identifier: Apache-2.0
from quack.rmsnorm import layernorm_fwd


def setup(weight, bias):
    return weight.float(), bias.float()


def run(x, weight, bias, eps, state):
    return layernorm_fwd(x, *state, eps)
