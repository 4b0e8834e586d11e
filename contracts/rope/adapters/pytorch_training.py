# SPDX-License-Identifier: Apache-2.0
import torch


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.addcmul(x * cos, torch.cat([-second, first], -1), sin)


def run(q, k, positions, cos, sin, cos_sin_cache):
    return rotate(q, cos[:, None], sin[:, None]), rotate(k, cos[:, None], sin[:, None])
