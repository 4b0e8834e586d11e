"""Gives templates the filters that write a dossier's values for people."""

import re
from functools import lru_cache

from django import template
from django.utils.html import conditional_escape, escape
from django.utils.safestring import SafeString
from django.utils.text import Truncator

from catalog.hardware import common_name
from catalog.identity import slug_of
from contests.case_text import case_text
from contests.folders import shipped_names
from evidence.units import (
    format_duration,
    format_margin,
    format_memory,
    format_peak_memory,
    format_value,
    plural,
)
from pages.diffs import side_by_side
from pages.edge_cases import LABELS, by_outcome
from pages.highlighting import highlight_lines
from runner.dtypes import dtypes_label
from runner.shell import shell_command
from runner.spec import Json, case_label

register = template.Library()
register.simple_tag(shell_command, name="command")
register.filter("duration", format_duration)
register.filter("held", format_memory)
register.filter("case_label", case_label)
register.filter("case_flag", case_text)
register.filter("counted", plural)
register.filter("by_outcome", by_outcome)
register.filter("in_unit", format_value)
register.filter("side_by_side", side_by_side)


@register.filter
def value_of(primary: Json) -> str:
    return format_value(primary["value"], primary["unit"])


@register.filter
def margin_of(primary: Json) -> str:
    interval = primary["uncertainty"]
    return _margin(interval["low"], interval["high"], primary["value"]) if interval else ""


@register.filter
def case_margin(case: Json) -> str:
    return _margin(case["lowNs"], case["highNs"], case["medianNs"])


@register.filter
def peak_memory(size_bytes: int | None) -> str:
    return "–" if size_bytes is None else format_peak_memory(size_bytes)


@register.filter("case_text")
def case_words(case: Json, input_dtypes: list[str] | None = None) -> str:
    return " · ".join(
        dtypes_label(value, input_dtypes or []) if name == "dtype" else f"{name}={value}"
        for name, value in case.items()
    )


@register.filter
def less(case: Json, defaults: Json | None) -> Json:
    """Drop the axes that are at their defaults, which would only lengthen a label."""
    return {name: value for name, value in case.items() if value != (defaults or {}).get(name)}


@register.filter
def versions(by_name: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in by_name.items())


@register.filter
@lru_cache(maxsize=256)
def python(source: str) -> SafeString:
    return SafeString("\n".join(highlight_lines(source, "python")))


@register.filter(is_safe=True)
def truncatechars(value: object, limit: int | str) -> str:
    """Stand in for Django's filter, which walks through a short text too."""
    text, limit = str(value), int(limit)
    return text if len(text) <= limit and text.isascii() else Truncator(text).chars(limit)


@register.filter
def outcome_label(outcome: str) -> str:
    return LABELS[outcome]


@register.filter
def day(timestamp: str) -> str:
    return timestamp[:10]


@register.filter
def words(code: str) -> str:
    return code.lower().replace("_", " ")


@register.filter
def number(value: float | None, style: str) -> str:
    return "–" if value is None else format(value, style)


@register.filter
def percent(value_pct: float | None) -> str:
    return "–" if value_pct is None else f"{value_pct:.1f}%"


@register.filter
def times(ratio: float | None) -> str:
    return "–" if ratio is None else f"{ratio:,.{2 if ratio < 10 else 0}f}×"


@register.filter
def change_of(step: Json) -> str:
    """Write the change in time, so that a minus is good."""
    if not step or step["improvementPct"] is None:
        return ""
    return "a tie" if step["tied"] else f"{-step['improvementPct']:+,.1f}%".replace("-", "−")


@register.filter
def terabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e12:.2f} TB"


@register.filter
def adds_to(detail: str | None, name: str) -> bool:
    """Say whether `detail` tells something that the name does not."""
    return bool(detail) and slug_of(detail or "") not in slug_of(name)


@register.filter
def card(model: str) -> str:
    return common_name(model).removeprefix("NVIDIA ").removeprefix("AMD ")


@register.filter
def point_at(series: Json, size: int) -> Json | None:
    return next((point for point in series["points"] if point["size"] == size), None)


@register.filter
def span(readings: list[int]) -> str:
    low, high = min(readings), max(readings)
    return str(low) if low == high else f"{low} to {high}"


@register.filter
def sample_count(case: Json) -> str:
    return f"{sum(map(len, case['samplesNs']))} in {len(case['samplesNs'])}"


@register.filter
def is_bounded_by_judge(case: Json) -> bool:
    return bool(case["judgeBoundNs"])


@register.filter
def numbered(lines: list[SafeString], start: int = 1) -> SafeString:
    """Write lines of source with their numbers. A template's loop is too slow for thousands."""
    return SafeString(
        "".join(
            f'<span class="line" id="L{n}"><a href="#L{n}" data-line="{n}" aria-label="Line {n}" '
            f'tabindex="-1"></a>{conditional_escape(line)}\n</span>'
            for n, line in enumerate(lines, start)
        )
    )


@register.filter
def marked(line: str, wanted: str) -> SafeString:
    pieces = map(escape, re.split(f"({re.escape(wanted)})", line, flags=re.IGNORECASE))
    return SafeString("".join(f"<mark>{p}</mark>" if n % 2 else p for n, p in enumerate(pieces)))


@register.filter
def breakable(name: str) -> SafeString:
    """Let a narrow column break a name after a dot or an underscore, or before a long word."""
    return SafeString(re.sub(r"[._]|[a-z](?=[A-Z][a-z]{7})", r"\g<0><wbr>", escape(name)))


@register.filter
def prose(text: str) -> SafeString:
    """Escape text, and set what stands between backticks as code."""
    return SafeString(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


def _margin(low: float, high: float, value: float) -> str:
    return f"±{format_margin(low, high, value)}" if value else ""


@register.filter
def bench_target(name: str) -> str:
    """A contract that was imported is benched from its folder."""
    return name if name in shipped_names() else f"./{name}"
