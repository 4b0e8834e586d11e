"""A problem in GPU MODE's layout that also runs where there is no GPU."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def generate_input(size, seed):
    rng = torch.Generator(DEVICE).manual_seed(seed)
    a = torch.randn(size, size, generator=rng, device=DEVICE, dtype=torch.float16)
    b = torch.randn(size, size, generator=rng, device=DEVICE, dtype=torch.float16)
    return a, b, torch.empty_like(a)


def ref_kernel(data):
    return data[0] + data[1]


def check_implementation(data, output):
    expected = ref_kernel(data)
    if output.shape != expected.shape or output.dtype != expected.dtype:
        return False, "wrong shape or dtype"
    close = torch.allclose(output, expected, rtol=1e-3, atol=1e-3)
    return close, "" if close else "values differ"
