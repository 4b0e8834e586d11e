# SPDX-License-Identifier: Apache-2.0
import torch
import torch.nn.functional as F

# One kernel for each shape is the compiler's best showing.
torch._dynamo.config.recompile_limit = 256


# The compiler times its own templates against cuBLAS, and keeps the fastest.
@torch.compile(dynamic=False, fullgraph=True, mode="max-autotune-no-cudagraphs")
def run(x, weight):
    return F.linear(x, weight)
