"""Inputs, baseline and check for the inclusive fp32 prefix sum."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCE = 2e-4


def generate_input(size: int, seed: int) -> tuple[torch.Tensor, ...]:
    generator = torch.Generator(DEVICE).manual_seed(seed)
    values = torch.randn(size, generator=generator, device=DEVICE, dtype=torch.float32)
    return values, torch.empty(size, device=DEVICE, dtype=torch.float32)


def ref_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    values, _ = data
    return torch.cumsum(values, dim=0)


def check_implementation(data: tuple[torch.Tensor, ...], output: torch.Tensor) -> tuple[bool, str]:
    values, _ = data
    if not isinstance(output, torch.Tensor):
        return False, f"expected a tensor, got {type(output).__name__}"
    wanted = (tuple(values.shape), torch.float32, values.device)
    found = (tuple(output.shape), output.dtype, output.device)
    if found != wanted:
        return False, f"expected shape, dtype and device {wanted}, got {found}"

    expected = torch.cumsum(values, dim=0, dtype=torch.float64)
    # A running sum keeps its rounding error when it crosses zero, so the bound follows the
    # typical size of a sum of that many terms, not the sum itself.
    terms = torch.arange(1, values.numel() + 1, device=values.device, dtype=torch.float32)
    allowed = TOLERANCE * terms.sqrt()
    excess = ((output - expected).abs() / allowed).nan_to_num(nan=torch.inf)
    worst = int(excess.argmax())
    if excess[worst] <= 1:
        return True, ""
    return False, (
        f"worst difference: output[{worst}] is {output[worst].item():.7g}, "
        f"expected {expected[worst].item():.7g} within {allowed[worst].item():.3g}"
    )
