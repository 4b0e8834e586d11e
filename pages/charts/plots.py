"""Lays out line charts: time against size, a record over time, and an author's progress."""

from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from api.http.links import path_of
from evidence.units import format_duration, format_peak_memory, format_value
from pages.charts.scales import Scale
from pages.links import page_of
from runner.spec import Json

TWO_DAYS_SECONDS = 172_800
# A change of half a percent must not be drawn as a cliff.
MIN_VALUE_RATIO = 1.25


class PlotPoint(NamedTuple):
    x: float
    value: float
    title: str
    url: str


def sweep_plot(sweep: Json) -> Json:
    unit = sweep["unit"]
    series = [
        [
            PlotPoint(
                point["size"],
                point["value"],
                f"{one['implementation']['name']}: {format_value(point['value'], unit)} "
                f"at {point['size']:,}",
                path_of("run", point["runId"]),
            )
            for point in one["points"]
        ]
        for one in sweep["series"]
    ]
    across = Scale.over(sweep["sizes"])
    labels = {size: _size_label(int(size)) for size in across.spread_out(sweep["sizes"])}
    title = f"{sweep['quantity'].capitalize()} against {sweep['axis']}"
    return _plot(title, series, unit, across, labels)


def rivals_plot(axis: str, lines: list[Json]) -> Json:
    """Lay out time against size. A line has a `name`, a CSS `style`, and (size, cell) `points`.

    A point leads to its cell's `url`, or else to its run.
    """
    series = [
        [
            PlotPoint(
                size,
                outcome["medianNs"],
                f"{line['name']}: {format_duration(outcome['medianNs'])} at {size:,}",
                outcome.get("url") or path_of("run", outcome["runId"]),
            )
            for size, outcome in line["points"]
        ]
        for line in lines
    ]
    sizes = {point.x for points in series for point in points}
    across = Scale.over(sizes)
    labels = {size: _size_label(int(size)) for size in across.spread_out(sizes, 12)}
    plot = _plot(f"Time against {axis}", series, "ns", across, labels)
    for drawn, line in zip(plot["series"], lines, strict=True):
        drawn["style"] = line["style"]
    return plot


def memory_plot(kernels: list[Json]) -> Json:
    """Lay out time against memory. A line of steps joins the kernels that are unbeaten."""

    def point(one: Json) -> PlotPoint:
        figures = f"{format_duration(one['medianNs'])}, {format_peak_memory(one['peakBytes'])}"
        url = path_of("run", one["runId"])
        return PlotPoint(one["peakBytes"], one["medianNs"], f"{one['name']}: {figures}", url)

    front = sorted(point(one) for one in kernels if one["is_unbeaten"])
    across = Scale.over(one["peakBytes"] for one in kernels).at_least(MIN_VALUE_RATIO)
    peaks = across.spread_out((one["peakBytes"] for one in kernels), 22)
    labels = {peak: format_peak_memory(peak) for peak in peaks}
    series = [*([point(one)] for one in kernels), front]
    plot = _plot("Time against memory", series, "ns", across, labels, is_stepped=True)
    plot["is_logarithmic"] |= across.is_logarithmic
    *dots, line = plot["series"]
    for drawn, one in zip(dots, kernels, strict=True):
        drawn["style"] = one["style"] + " beaten" * (not one["is_unbeaten"])
    line |= {"style": "front", "points": []}
    return plot


def record_plot(newest_first: list[Json]) -> Json:
    steps = newest_first[::-1]
    moments = [datetime.fromisoformat(step["at"]).timestamp() for step in steps]
    across = Scale.over(moments, linear=True)
    style = "%Y-%m-%d" if across.high - across.low > TWO_DAYS_SECONDS else "%m-%d %H:%M"
    labels = {
        moment: datetime.fromtimestamp(moment, UTC).strftime(style)
        for moment in (across.low, (across.low + across.high) / 2, across.high)
    }
    points = [_step(moment, step) for moment, step in zip(moments, steps, strict=True)]
    unit = steps[0]["value"]["unit"]
    return _plot("The record over time", [points], unit, across, labels, is_stepped=True)


def progress_plot(newest_first: list[Json], step_count: int) -> Json:
    steps = newest_first[::-1]
    points = [_step(*numbered) for numbered in enumerate(steps, step_count - len(steps) + 1)]
    across = Scale.over((point.x for point in points), linear=True)
    labels = {x: f"{x:.0f}" for x in across.spread_out((point.x for point in points), 10)}
    return _plot("Time by revision", [points], steps[0]["value"]["unit"], across, labels)


def _step(x: float, step: Json) -> PlotPoint:
    value = step["value"]
    title = f"{step['implementation']['name']}: {format_value(value['value'], value['unit'])}"
    if step["diffUrl"]:
        return PlotPoint(x, value["value"], f"{title}. See the diff.", page_of(step["diffUrl"]))
    return PlotPoint(x, value["value"], title, path_of("run", step["runId"]))


def _plot(
    title: str,
    series: list[list[PlotPoint]],
    unit: str,
    across: Scale,
    labels: dict[float, str],
    *,
    is_stepped: bool = False,
) -> Json:
    upward = Scale.over(point.value for points in series for point in points)
    upward = upward.at_least(MIN_VALUE_RATIO)

    def drawn(points: list[PlotPoint]) -> Json:
        corners = [(across.percent(p.x), round(100 - upward.percent(p.value), 2)) for p in points]
        # A template formats a number for the locale, which takes twice as long as text does.
        dots = [
            {"x": str(x), "y": str(y), "title": point.title, "url": point.url}
            for (x, y), point in zip(corners, points, strict=True)
        ]
        if is_stepped:
            turns = [((x, before), (x, y)) for (_, before), (x, y) in pairwise(corners)]
            corners = [corners[0], *(corner for turn in turns for corner in turn)]
        return {"line": " ".join(f"{x},{y}" for x, y in corners), "points": dots}

    return {
        "title": title,
        "is_logarithmic": upward.is_logarithmic,
        "x_ticks": [(across.percent(x), label) for x, label in labels.items()],
        "y_ticks": [
            (round(100 - upward.percent(value), 2), _value_label(value, unit))
            for value in upward.ticks()
        ],
        "series": [drawn(points) for points in series],
    }


def _value_label(value: float, unit: str) -> str:
    number, _, shown_unit = format_value(value, unit).partition(" ")
    return f"{number.rstrip('0').rstrip('.') if '.' in number else number} {shown_unit}"


def _size_label(size: int) -> str:
    for suffix, factor in (("G", 2**30), ("M", 2**20), ("k", 2**10)):
        if size and size % factor == 0:
            return f"{size // factor}{suffix}"
    return f"{size:,}"
