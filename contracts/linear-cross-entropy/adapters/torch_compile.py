# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

# One kernel for each shape is the compiler's best showing.
torch._dynamo.config.recompile_limit = 256


@torch.compile(dynamic=False, fullgraph=True)
def run(x, weight, labels):
    return F.cross_entropy(F.linear(x, weight).float(), labels)
