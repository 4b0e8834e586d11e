"""Inputs, baseline and check for bf16 matrix multiplication."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RELATIVE_TOLERANCE = 1.6e-2  # four worst-case roundings to bf16
# A share of sqrt(k), the typical size of an element. It leaves room for cuBLAS, which may split
# k and round the partial sums to bf16.
SCALED_TOLERANCE = 0.06


def generate_input(m: int, n: int, k: int, seed: int) -> tuple[torch.Tensor, ...]:
    generator = torch.Generator(DEVICE).manual_seed(seed)
    a = torch.randn(m, k, generator=generator, device=DEVICE, dtype=torch.bfloat16)
    b = torch.randn(k, n, generator=generator, device=DEVICE, dtype=torch.bfloat16)
    return a, b, torch.empty(m, n, device=DEVICE, dtype=torch.bfloat16)


def ref_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, b, _ = data
    return a @ b


def check_implementation(data: tuple[torch.Tensor, ...], output: torch.Tensor) -> tuple[bool, str]:
    a, b, _ = data
    if not isinstance(output, torch.Tensor):
        return False, f"expected a tensor, got {type(output).__name__}"
    wanted = ((a.shape[0], b.shape[1]), torch.bfloat16, a.device)
    found = (tuple(output.shape), output.dtype, output.device)
    if found != wanted:
        return False, f"expected shape, dtype and device {wanted}, got {found}"

    expected = a.double() @ b.double()
    allowed = SCALED_TOLERANCE * a.shape[1] ** 0.5 + RELATIVE_TOLERANCE * expected.abs()
    excess = ((output - expected).abs() / allowed).nan_to_num(nan=torch.inf)
    worst = divmod(int(excess.argmax()), output.shape[1])
    if excess[worst] <= 1:
        return True, ""
    return False, (
        f"worst difference: output{list(worst)} is {output[worst].item():.7g}, "
        f"expected {expected[worst].item():.7g} within {allowed[worst].item():.3g}"
    )
