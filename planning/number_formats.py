"""Describes the number formats of weights: their size, and which kind of kernel takes them."""

import re
from typing import Literal, NamedTuple

# FP8 is named after what shares a scale. It means that the activations are in FP8 too.
Scheme = Literal["plain", "tensor", "token", "block", "int4", "mxfp4", "other"]
FP8_SCHEMES: tuple[Scheme, ...] = ("tensor", "token", "block")
FP8_BLOCK, MXFP4_BLOCK, USUAL_GROUP = 128, 32, 128


class Format(NamedTuple):
    """`bits` is of one weight, with its share of the scales. It is None where that is not known."""

    label: str
    bits: float | None = None
    scheme: Scheme = "other"
    # How many int4 weights share a scale, or 0 for a whole row.
    group: int = 0
    has_zero_points: bool = False


PLAIN = Format("", scheme="plain")


def fp8(scales: Scheme) -> Format:
    return Format(f"fp8 by {scales}", 8, scales)


def integers(bits: float | None, group: int | None, *, has_zero_points: bool = False) -> Format:
    """Each group has a scale of 16 bits."""
    if not bits:
        return Format("integer weights")
    group = max(group or 0, 0)
    stored = bits + ((16 + bits * has_zero_points) / group if group else 0)
    scheme: Scheme = "int4" if bits == 4 else "other"
    return Format(f"int{bits:g} weights", stored, scheme, group, has_zero_points)


MXFP4 = Format("mxfp4 weights", 4 + 8 / MXFP4_BLOCK, "mxfp4")
NVFP4 = Format("nvfp4 weights", 4 + 8 / 16)
# ModelOpt's algorithms, and the presets of compressed-tensors.
_NAMED = {
    "fp8": fp8("tensor"),
    **dict.fromkeys(("fp8_dynamic", "fp8_per_channel_per_token"), fp8("token")),
    **dict.fromkeys(("fp8_block", "fp8_pb_wo"), fp8("block")),
    **dict.fromkeys(("w4a16", "int4_awq"), integers(4, USUAL_GROUP)),
    **dict.fromkeys(("nvfp4", "nvfp4a16", "w4a16_nvfp4"), NVFP4),
    "w4a16_asym": integers(4, USUAL_GROUP, has_zero_points=True),
    "mxfp4": MXFP4,
    "mxfp8": Format("mxfp8 weights", 8 + 8 / MXFP4_BLOCK),
}


def format_named(name: str) -> Format:
    if not (name := name.lower()):
        return PLAIN
    return _NAMED.get(name) or Format(f"{name} weights", bits_in(name))


def bits_in(name: str) -> int | None:
    """Read them from a name such as `int8_sq`, `w4a8` or `nf4`."""
    found = re.search(r"(?:^w|int|fp|nf)([2-8])(?!\d)", name)
    return int(found[1]) if found else None
