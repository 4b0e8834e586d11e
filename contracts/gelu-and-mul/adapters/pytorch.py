# SPDX-License-Identifier: Apache-2.0
import torch.nn.functional as F


def run(x):
    gate, up = x.chunk(2, -1)
    return F.gelu(gate, approximate="tanh") * up
