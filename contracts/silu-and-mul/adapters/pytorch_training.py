# SPDX-License-Identifier: Apache-2.0
import torch.nn.functional as F


def run(x):
    gate, up = x.chunk(2, -1)
    # In place, autograd would first copy the factor that it needs.
    return F.silu(gate) * up
