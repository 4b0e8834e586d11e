# SPDX-License-Identifier: Apache-2.0
import torch.nn.functional as F


def run(x, weight, bias, eps):
    return F.layer_norm(x.float(), weight.shape, weight.float(), bias.float(), eps).to(x.dtype)
