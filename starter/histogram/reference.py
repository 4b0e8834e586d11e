"""Inputs, baseline and check for the 256-bin histogram of bytes."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BINS = 256


def generate_input(size: int, seed: int) -> tuple[torch.Tensor, ...]:
    generator = torch.Generator(DEVICE).manual_seed(seed)
    values = torch.randint(BINS, (size,), generator=generator, device=DEVICE, dtype=torch.uint8)
    return values, torch.empty(BINS, device=DEVICE, dtype=torch.int64)


def ref_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    values, _ = data
    return torch.bincount(values, minlength=BINS)


def check_implementation(data: tuple[torch.Tensor, ...], output: torch.Tensor) -> tuple[bool, str]:
    values, _ = data
    if not isinstance(output, torch.Tensor):
        return False, f"expected a tensor, got {type(output).__name__}"
    wanted = ((BINS,), torch.int64, values.device)
    found = (tuple(output.shape), output.dtype, output.device)
    if found != wanted:
        return False, f"expected shape, dtype and device {wanted}, got {found}"

    expected = torch.bincount(values, minlength=BINS)
    if torch.equal(output, expected):
        return True, ""
    worst = int((output.double() - expected).abs().argmax())
    return False, (
        f"worst difference: output[{worst}] is {output[worst].item()}, "
        f"expected exactly {expected[worst].item()}"
    )
