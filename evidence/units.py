"""Converts and formats the units of a run's value. In all of them, lower wins."""

NANOSECONDS_PER = {"ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9}
MEMORY_UNIT, MIB = "MiB", 2**20


def to_ns(value: float, unit: str) -> float:
    return value * NANOSECONDS_PER[unit]


def format_value(value: float, unit: str) -> str:
    return f"{value:,.1f} {unit}" if unit == MEMORY_UNIT else format_duration(to_ns(value, unit))


def format_duration(time_ns: float) -> str:
    """Write a time to four significant digits, in the unit that people use for that size."""
    for unit, size_ns in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if time_ns >= size_ns * 0.99995:
            return f"{time_ns / size_ns:#.4g}".rstrip(".") + f" {unit}"
    return f"{time_ns:.4g} ns"


def format_memory(size_bytes: int | None) -> str:
    if size_bytes is None:
        return "an unknown amount"
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"


def format_peak_memory(size_bytes: float) -> str:
    """Write it to three significant digits, in the binary units that a GPU's tools show."""
    for unit, unit_bytes in (("GiB", 2**30), ("MiB", MIB), ("KiB", 2**10)):
        if (size := size_bytes / unit_bytes) >= 1:
            return f"{size:,.{2 if size < 10 else 1 if size < 100 else 0}f} {unit}"
    return f"{size_bytes:.0f} B"


def format_margin(low: float, high: float, value: float) -> str:
    """Write half of an interval as a percentage of its value."""
    return f"{(high - low) / 2 / value:.1%}"


def plural(number: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 file" or "2,048 files"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"
