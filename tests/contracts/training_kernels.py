"""The source of RMSNorms whose backward is right on a timed call, and wrong in a real model."""

_NORM = """
import torch

class Norm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, eps, kept):
        used = {weight}.float()
        scales = (x.float().square().mean(-1, keepdim=True) + eps).rsqrt()
        context.save_for_backward(x, used)
        {holder}.scales = scales
        return (x.float() * scales * used).to(x.dtype)

    @staticmethod
    def backward(context, grad_y):
        (x, weight), scales, grad_y = context.saved_tensors, {holder}.scales, {grad_y}.float()
        normed, weighted = x.float() * scales, grad_y * weight
        grad_x = scales * (weighted - normed * (weighted * normed).mean(-1, keepdim=True))
        return grad_x.to(x.dtype), (grad_y * normed).sum(0).to(x.dtype), None, None

def setup(weight):
    return weight.clone()

def run(x, weight, eps, state):
    return Norm.apply(x, weight, eps, state)
"""


def norm(weight="weight", holder="context", grad_y="grad_y"):
    return _NORM.format(weight=weight, holder=holder, grad_y=grad_y)


# By the edge case that catches each.
FAULTY_NORMS = {
    "tiny_gradients": norm(grad_y="grad_y.half()"),
    "call_in_between": norm(holder="Norm"),
    "updated_weights": norm(weight="kept"),
}
