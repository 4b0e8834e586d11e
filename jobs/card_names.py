"""Tells whether two names mean one card."""

import re
from functools import lru_cache

# Other spellings of a card's name, once its spaces and dashes are gone.
_SYNONYMS = {
    r"^(mi3\d\d)$": r"\1x",
    r"^a10040gbpcie$": "a100pcie40gb",
    r"^h100(nvl94gb|94gbnvl)$": "h100nvl",
    r"^(h200(nvl)?)141gb$": r"\1",
    r"^h2096gb$": "h20",
    r"^(gh200|b300)(ac|\d+gb?)$": r"\1",
}


@lru_cache(maxsize=1024)
def card_key(name: str) -> str:
    """Return one spelling for "NVIDIA H100 80GB HBM3", "H100" and "nvidia-h100"."""
    makers = "nvidia|amd|instinct|geforce|tesla|rtx"
    key = re.sub(rf"{makers}|sxm[2-6]?(?!0)|(?<![\W_][14])80 ?gb|hbm\de?|[\W_]", "", name.lower())
    for spelling, usual in _SYNONYMS.items():
        key = re.sub(spelling, usual, key)
    return key or name.lower()
