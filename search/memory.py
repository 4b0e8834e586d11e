"""Reads what a search asks of a kernel's peak memory: the least, or at most some size."""

import re

from search.query import LEAST

# A GB is 10⁹ bytes and a GiB is 2³⁰, as on every page.
UNIT_BYTES = {
    **{f"{letter}b": 1000**power for power, letter in enumerate("kmgt", 1)},
    **{f"{letter}ib": 1024**power for power, letter in enumerate("kmgt", 1)},
}
SIZE = r"(\d{1,9}(?:\.\d{1,9})?) ?([kmgt]i?b)"
MEMORY = r"(?:(?:peak|gpu|device) )*(?:memory|v?ram)(?: (?:use|usage|footprint))?"
AT_MOST = (
    r"(?:\b(?:under|below|within|at most|up to|(?:less|no more) than|max(?:imum)?(?: of)?"
    r"|fit(?:s|ting)? in(?:to)?(?: under)?) |<=? ?)"
)
VERB = r"(?:\b(?:us(?:es?|ing)|needs?|tak(?:es?|ing)) )?"
PHRASES = {
    rf"{VERB}(?:\b{MEMORY} )?(?<!:){AT_MOST}{SIZE}\b(?: (?:of )?{MEMORY}\b)?": r" memory:\1\2",
    rf"(?<![\w:.]){SIZE}(?: (?:of )?{MEMORY})? or less\b": r"memory:\1\2",
    rf"{VERB}\b(?:the )?(?:least|lowest|smallest|low|less|min(?:im(?:um|al))?)[ -]{MEMORY}\b"
    r"|\bmost memory[ -]efficient\b": f"memory:{LEAST}",
}


def limit_bytes(value: str) -> int | None:
    """Read a value of `memory:` such as `2GB`, or return None if it is no size."""
    found = re.fullmatch(rf"(?:<=?)?{SIZE}", value.lower())
    return round(float(found[1]) * UNIT_BYTES[found[2]]) if found else None
