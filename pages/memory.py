"""Lays out time against peak memory, for some cases of a contract."""

from api.contracts.schema import ContractDossier, MeasuredCase
from pages.charts.plots import memory_plot
from runner.spec import Json

MAX_CHARTS = 8


def memory_charts(contract: ContractDossier, lines: list[Json]) -> list[Json]:
    """`lines` name and style the kernels. The forward pass shows each sweep's largest case."""
    by_slug = {line["kernel"]["slug"]: line for line in lines}
    is_training = contract["pass"] == "training"
    sweeps = (
        sweep["cases"] if is_training else sweep["cases"][-1:] for sweep in contract["sweeps"]
    )
    cases = [case for own in sweeps for case in own if case["unbeaten"]]
    return [_chart(case, by_slug) for case in cases[:MAX_CHARTS]]


def _chart(case: MeasuredCase, lines: Json) -> Json:
    points = [
        {**lines[one["kernel"]], **one, "is_unbeaten": one["kernel"] in case["unbeaten"]}
        for one in case["results"]
        if one["rank"] and one["peakBytes"] is not None and one["kernel"] in lines
    ]
    return {"case": case["case"], "points": points, "plot": memory_plot(points)}
