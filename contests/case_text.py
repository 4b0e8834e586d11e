"""Reads and writes a case as people type it."""

from runner.errors import InputError
from runner.spec import Json


def read_case(text: str) -> Json:
    """Read a case as it is typed, such as `tokens=8,dtype=bf16`, without checking its names."""
    given: Json = {}
    for part in text.split(","):
        name, _, value = (word.strip() for word in part.partition("="))
        if not value or name in given:
            raise InputError(f"Write a case as NAME=VALUE,… with each name once, not {text!r}.")
        given[name] = int(value) if value.isdecimal() and len(value) < 16 else value
    return given


def case_text(case: Json, unsaid: Json | None = None) -> str:
    """Write a case as `read_case` reads it, less the axes that have their values in `unsaid`."""
    said = (pair for pair in case.items() if pair not in (unsaid or {}).items())
    return ",".join(f"{name}={value}" for name, value in said)
