"""Finds the published time that stands in for a call that we have not measured."""

from collections.abc import Sequence

from evidence.reported.lookup import ReportedTime, ReportedTimes
from planning.picking import Pick

PREFERRED_ENGINE = "vLLM"


def reported_times(picks: Sequence[Pick], gpu: str) -> list[ReportedTime | None]:
    """Return one for each pick without a measured kernel, if exactly its case is reported."""
    unmeasured = [
        pick.contract if gpu and pick.is_described and not pick.best else None for pick in picks
    ]
    contracts = {one.name: one for one in unmeasured if one}
    tables = {name: ReportedTimes(contract) for name, contract in contracts.items()}
    return [
        min(tables[one.name].find(gpu, one.complete(pick.case))[0], key=_order, default=None)
        if one
        else None
        for pick, one in zip(picks, unmeasured, strict=True)
    ]


def _order(time: ReportedTime) -> tuple[bool, bool, bool, float]:
    is_other_engine = time.table.engine != PREFERRED_ENGINE
    return bool(time.doubts), not time.is_our_case, is_other_engine, time.latency_ns
