"""Inputs, baseline and check for bf16 RMSNorm with a weight."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EPSILON = 1e-6
RELATIVE_TOLERANCE = 1.6e-2  # four worst-case roundings to bf16
ABSOLUTE_TOLERANCE = 1e-5


def generate_input(rows: int, hidden: int, seed: int) -> tuple[torch.Tensor, ...]:
    generator = torch.Generator(DEVICE).manual_seed(seed)
    x = torch.randn(rows, hidden, generator=generator, device=DEVICE)
    # Standard normal rows are nearly normalised already; a scale per row makes the work matter.
    x *= 0.25 + 4 * torch.rand(rows, 1, generator=generator, device=DEVICE)
    weight = 0.5 + torch.rand(hidden, generator=generator, device=DEVICE)
    output = torch.empty(rows, hidden, device=DEVICE, dtype=torch.bfloat16)
    return x.bfloat16(), weight.bfloat16(), output


def ref_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    x, weight, _ = data
    return torch.nn.functional.rms_norm(x, weight.shape, weight, EPSILON)


def check_implementation(data: tuple[torch.Tensor, ...], output: torch.Tensor) -> tuple[bool, str]:
    x, weight, _ = data
    if not isinstance(output, torch.Tensor):
        return False, f"expected a tensor, got {type(output).__name__}"
    wanted = (tuple(x.shape), torch.bfloat16, x.device)
    found = (tuple(output.shape), output.dtype, output.device)
    if found != wanted:
        return False, f"expected shape, dtype and device {wanted}, got {found}"

    exact = x.double()
    expected = exact * torch.rsqrt(exact.square().mean(dim=1, keepdim=True) + EPSILON) * weight
    allowed = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * expected.abs()
    excess = ((output - expected).abs() / allowed).nan_to_num(nan=torch.inf)
    worst = divmod(int(excess.argmax()), output.shape[1])
    if excess[worst] <= 1:
        return True, ""
    return False, (
        f"worst difference: output{list(worst)} is {output[worst].item():.7g}, "
        f"expected {expected[worst].item():.7g} within {allowed[worst].item():.3g}"
    )
