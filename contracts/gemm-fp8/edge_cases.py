# SPDX-License-Identifier: Apache-2.0

# A single row takes other paths than a batch does.
CASES = [{"m": 67, "n": 1024, "k": 2048}, {"m": 1, "n": 1024, "k": 2048}]


def _changed(tensor, change):
    return change(tensor.float()).to(tensor.dtype)


def largest_values(x, weight):
    """Every value is 448 or -448, the largest that the format has, as after saturation."""
    return {
        "x": _changed(x, lambda values: 448 * values.sign()),
        "weight": _changed(weight, lambda values: 448 * values.sign()),
    }


def subnormal_values(x, x_scale):
    """Activations are so small that the format keeps fewer than its three bits of them."""
    return {"x": _changed(x, lambda values: values / 2**14), "x_scale": x_scale * 2**14}


def extreme_scales(x_scale, weight_scale):
    """One scale is about 1e-12 and the other 1e7, so neither fits fp16."""
    x_scale *= 1e-10
    weight_scale *= 1e10


def zero_scale(x_scale):
    """The activations' scale is 0, as it is for a batch of padding."""
    x_scale.zero_()


def uneven_token_scales(x_scale, *, scales="token"):
    """Tokens' scales differ by up to a million times, and every third is 0, as padding's is."""
    x_scale[::3] = 0
    x_scale[1::3] *= 1e-6
