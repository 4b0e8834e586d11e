# SPDX-License-Identifier: Apache-2.0
import torch

OPTIONS = ["top_k"]


def run(probabilities, top_p, top_k=0):
    ordered, order = probabilities.topk(top_k) if top_k else probabilities.sort(descending=True)
    cumulative = ordered.cumsum(-1, dtype=torch.float32)
    edge = torch.searchsorted(cumulative, top_p * cumulative[:, -1:])
    # A GPU's running sum may round a little down along the way.
    mass = cumulative.gather(1, edge.clamp_(max=order.shape[1] - 1))
    drawn = torch.searchsorted(cumulative, mass * torch.rand_like(mass))
    return order.gather(1, drawn)[:, 0].int()
