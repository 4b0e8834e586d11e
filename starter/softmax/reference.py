"""Inputs, baseline and check for bf16 softmax over rows."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RELATIVE_TOLERANCE = 1.6e-2  # four worst-case roundings to bf16
ABSOLUTE_TOLERANCE = 1e-12  # most probabilities are tiny: a usual bound would accept zeros


def generate_input(rows: int, columns: int, seed: int) -> tuple[torch.Tensor, ...]:
    generator = torch.Generator(DEVICE).manual_seed(seed)
    logits = 2 * torch.randn(rows, columns, generator=generator, device=DEVICE)
    logits[1::8] += 100  # overflows in a kernel that does not subtract the row's maximum
    return logits.bfloat16(), torch.empty(rows, columns, device=DEVICE, dtype=torch.bfloat16)


def ref_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    logits, _ = data
    return torch.softmax(logits, dim=1)


def check_implementation(data: tuple[torch.Tensor, ...], output: torch.Tensor) -> tuple[bool, str]:
    logits, _ = data
    if not isinstance(output, torch.Tensor):
        return False, f"expected a tensor, got {type(output).__name__}"
    wanted = (tuple(logits.shape), torch.bfloat16, logits.device)
    found = (tuple(output.shape), output.dtype, output.device)
    if found != wanted:
        return False, f"expected shape, dtype and device {wanted}, got {found}"

    expected = torch.softmax(logits.double(), dim=1)
    allowed = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * expected
    excess = ((output - expected).abs() / allowed).nan_to_num(nan=torch.inf)
    worst = divmod(int(excess.argmax()), output.shape[1])
    if excess[worst] <= 1:
        return True, ""
    return False, (
        f"worst difference: output{list(worst)} is {output[worst].item():.7g}, "
        f"expected {expected[worst].item():.7g} within {allowed[worst].item():.3g}"
    )
