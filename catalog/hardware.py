"""Looks up a GPU's architecture and memory by its name."""

import re
from typing import NamedTuple

from catalog.models import Hardware
from jobs.card_names import card_key as card_key


class CardSpecs(NamedTuple):
    # For publishers that name a GPU and leave its architecture out.
    architecture: str
    peak_bytes_per_s: float
    # The L2 cache and, on AMD's cards, the Infinity Cache behind it.
    cache_bytes: int


# The makers' figures. Where one name covers several boards, these are the fastest board's.
_FIRST_CARDS = {
    "NVIDIA T4": CardSpecs("sm_75", 320e9, 4 << 20),
    "NVIDIA A100": CardSpecs("sm_80", 2039e9, 40 << 20),
    "NVIDIA GeForce RTX 3090": CardSpecs("sm_86", 936e9, 6 << 20),
    "NVIDIA GeForce RTX 4090": CardSpecs("sm_89", 1008e9, 72 << 20),
    "NVIDIA L4": CardSpecs("sm_89", 300e9, 48 << 20),
    "NVIDIA H100 PCIe": CardSpecs("sm_90", 2000e9, 50 << 20),
    "NVIDIA H100": CardSpecs("sm_90", 3350e9, 50 << 20),
    "NVIDIA H200": CardSpecs("sm_90", 4800e9, 60 << 20),
    "NVIDIA B200": CardSpecs("sm_100", 8000e9, 126 << 20),
    "NVIDIA GB200": CardSpecs("sm_100", 8000e9, 126 << 20),
    "AMD Instinct MI300X": CardSpecs("gfx942", 5300e9, (32 + 256) << 20),
    "AMD Instinct MI355X": CardSpecs("gfx950", 8000e9, (32 + 256) << 20),
}
CARDS = _FIRST_CARDS | {
    "NVIDIA A100 40GB": CardSpecs("sm_80", 1555e9, 40 << 20),
    "NVIDIA A100 PCIe": CardSpecs("sm_80", 1935e9, 40 << 20),
    "NVIDIA A100 PCIe 40GB": CardSpecs("sm_80", 1555e9, 40 << 20),
    "NVIDIA L40S": CardSpecs("sm_89", 864e9, 96 << 20),
    "NVIDIA GeForce RTX 5090": CardSpecs("sm_120", 1792e9, 96 << 20),
    # These four are given the whole chip's cache, the most that a board can have.
    "NVIDIA H100 NVL": CardSpecs("sm_90", 3900e9, 60 << 20),
    "NVIDIA H200 NVL": CardSpecs("sm_90", 4800e9, 60 << 20),
    "NVIDIA H20": CardSpecs("sm_90", 4000e9, 60 << 20),
    "NVIDIA GH200": CardSpecs("sm_90", 4900e9, 60 << 20),
    "NVIDIA B300": CardSpecs("sm_103", 8000e9, 126 << 20),
    "NVIDIA GB300": CardSpecs("sm_103", 8000e9, 126 << 20),
    "NVIDIA RTX PRO 6000 Blackwell Server Edition": CardSpecs("sm_120", 1792e9, 128 << 20),
}

# The H100's is what CUDA reports in the shipped results. The others are their makers' figures,
# which are a little more than a program can have.
MEMORY_BYTES = {
    "NVIDIA H100": 85_017_493_504,
    **{
        f"NVIDIA {name}": gib << 30
        for gib, names in {
            16: ["T4"],
            24: ["L4", "GeForce RTX 3090", "GeForce RTX 4090"],
            32: ["GeForce RTX 5090"],
            40: ["A100 40GB", "A100 PCIe 40GB"],
            48: ["L40S"],
            80: ["A100", "A100 PCIe", "H100 PCIe"],
            94: ["H100 NVL"],
            96: ["RTX PRO 6000 Blackwell Server Edition"],
            141: ["H200", "H200 NVL"],
            180: ["B200"],
        }.items()
        for name in names
    },
}

_BLACKWELLS = ("NVIDIA B200", "NVIDIA GB200")
_HOPPERS_AND_LATER = ("NVIDIA H100", "NVIDIA H200", *_BLACKWELLS)
# Cards of the same maker with more bandwidth, no less cache, and no less arithmetic from 8 to 32
# bits. The A100 is not above the L4, nor any card above the RTX 4090, whose fp32 is faster.
BETTER_CARDS = {
    "NVIDIA T4": ("NVIDIA A100", *_HOPPERS_AND_LATER),
    "NVIDIA A100": _HOPPERS_AND_LATER,
    "NVIDIA GeForce RTX 3090": _HOPPERS_AND_LATER,
    "NVIDIA L4": _HOPPERS_AND_LATER,
    "NVIDIA H100 PCIe": _HOPPERS_AND_LATER,
    "NVIDIA H100": ("NVIDIA H200", *_BLACKWELLS),
    "NVIDIA H200": _BLACKWELLS,
}


def card_of(model: str) -> CardSpecs | None:
    return CARDS.get(common_name(model))


def memory_bytes_of(model: str) -> int | None:
    return MEMORY_BYTES.get(common_name(model))


def better_cards(model: str) -> tuple[str, ...]:
    return BETTER_CARDS.get(common_name(model), ())


_CARDS_BY_KEY = {card_key(model): model for model in CARDS}


def common_name(model: str) -> str:
    """Spell a driver's name for a GPU as leaderboards do. PCIe and NVL parts stay distinct."""
    return _CARDS_BY_KEY.get(card_key(model)) or re.sub(r"( 80GB HBM3|-SXM4-80GB)$", "", model)


def architecture_of(device: Hardware) -> str:
    """Return a device's architecture, even if it was stored before its card was known."""
    card = card_of(device.model)
    return device.architecture or (card.architecture if card else "")


def reported_hardware(name: str) -> Hardware:
    """Return one unsaved row for a publisher's "B200", "NVIDIA B200" or "NVIDIA_B200"."""
    name = " ".join(name.replace("_", " ").split())
    spellings = (name, f"NVIDIA {name}", f"AMD {name}", f"AMD Instinct {name}")
    # Stored runs are identified by these spellings, so cards that came later keep their own.
    known = {m.lower(): m for m in _FIRST_CARDS}
    model = next((known[s.lower()] for s in spellings if s.lower() in known), name)
    vendor = common_name(model).partition(" ")[0].lower()
    return hardware_row(model, vendor if vendor in ("nvidia", "amd", "intel") else "other", None)


def hardware_row(model: str, vendor: str, architecture: str | None) -> Hardware:
    if not architecture or architecture == "unknown":
        architecture = card.architecture if (card := card_of(model)) else ""
    return Hardware(model=model, vendor=vendor, architecture=architecture)
