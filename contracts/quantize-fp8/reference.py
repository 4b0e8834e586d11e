# SPDX-License-Identifier: Apache-2.0
import torch

BLOCK, LARGEST = 128, 448
# Libraries raise a scale to as much as this, so that they never divide by 0.
MIN_SCALE = 1 / (LARGEST * 512)
# A kernel may round a scale, or a scaled value, to bf16 on its way.
SLACK = 2**-7
# Half of e4m3's step: as a share of a value, and among the subnormal values.
ROUNDING, SUBNORMAL_ROUNDING = 2**-4, 2**-10


def inputs(tokens, hidden, dtype, device):
    sizes = torch.rand(tokens, 1, dtype=dtype, device=device).add_(0.5)
    return {"x": torch.randn(tokens, hidden, dtype=dtype, device=device).mul_(sizes)}


def grouped(x, scales):
    """Return float32 values whose last dimension is what one scale covers."""
    tokens, hidden = x.shape
    shapes = {"token": (tokens, 1, hidden), "tensor": (1, 1, -1), "block": (tokens, -1, BLOCK)}
    return x.float().reshape(shapes[scales])


def reference(x, scales="token"):
    groups = grouped(x, scales)
    scale = (groups.abs().amax(-1) / LARGEST).clamp_(min=MIN_SCALE)
    return (groups / scale[..., None]).clamp_(-LARGEST, LARGEST).reshape(x.shape), scale.T


def check(x, output, scales="token"):
    groups, q, scale = grouped(x, scales), grouped(output[0], scales), output[1].T[..., None]
    sizes = groups.abs()
    exact = sizes.amax(-1, keepdim=True) / LARGEST
    fits = (scale >= exact * (1 - SLACK)) & (scale <= exact.clamp(min=MIN_SCALE) * (1 + SLACK))
    allowed = sizes.mul_(ROUNDING + SLACK).add_(scale * SUBNORMAL_ROUNDING * (1 + SLACK))
    is_near = (q * scale).sub_(groups).abs_() <= allowed
    wrong_scales, wrong_values = torch.stack([(~fits).sum(), (~is_near).sum()]).tolist()
    if wrong_scales:
        return f"{wrong_scales} of {fits.numel()} scales are not the largest magnitude over 448"
    if wrong_values:
        return (
            f"{wrong_values} of {x.numel()} elements of q are not the nearest to x over its scale"
        )
    return None
