"""Looks up the reported times of a contract, in the tables that it claims."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from typing import Any

from django.db.models import QuerySet

from catalog.db.prepared import prepared
from catalog.hardware import card_key
from contests.contract import Adapter, Contract
from evidence.doubts.floor import Floor, Traffic, bandwidth_floor, below_floor, impossible_time
from evidence.models import ReportedTable
from runner.spec import Json, work_of

SOURCE_SLUG = "aiconfigurator"
PLAIN_FORMAT = "bfloat16"
# The stored columns that say what was timed how, and are no part of a shape.
FACT_COLUMNS = {
    *("version", "kernel_source", "format", "latency_ns", "repeats", "spread"),
    *("versus_neighbours", "versus_plain"),
}
# Repeats further apart than this have no one time.
MAX_SPREAD = 2


def missing_extra() -> str | None:
    """Say what to install, if tables cannot be read here."""
    if find_spec("pyarrow"):
        return None
    return "Reported times need the `tables` extra: pip install pyarrow"


@dataclass(frozen=True)
class ReportedTime:
    """One kernel on one shape, as its publisher timed it."""

    contract: Contract
    table: ReportedTable
    # Each axis, and `dtype`. In another `format` than the contract's, only the axes hold.
    case: Json
    format: str
    # The columns that are no axes of ours, such as how tokens were routed.
    conditions: Json
    version: str
    kernel: str
    # The median, if the table has it several times.
    latency_ns: float
    repeats: int
    # The slowest repeat over the fastest.
    spread: float
    # Each is None unless it is far from 1.
    versus_neighbours: float | None
    versus_plain: float | None

    @property
    def is_our_case(self) -> bool:
        """Say whether it did the work of `case`: in the contract's format, on inputs like ours."""
        claim = self.contract.reported
        is_alike = claim is not None and claim.alike.items() <= self.conditions.items()
        return claim is not None and is_alike and self.format == claim.format

    @property
    def adapter(self) -> Adapter | None:
        """Return the adapter that calls the same kernel."""
        claim = self.contract.reported
        name = claim.adapted.get(self.kernel) if claim and claim.format == self.format else None
        return next((a for a in self.contract.adapters if a.name == name), None)

    @property
    def lineage(self) -> str | None:
        """Return the lineage of the same kernel in the catalog."""
        stated = self.contract.reported and self.contract.reported.lineages.get(self.kernel)
        return stated or (self.adapter.called_lineage if self.adapter else None)

    @cached_property
    def doubts(self) -> dict[str, str]:
        """Return the reasons not to rely on it, by their codes."""
        found = {"impossible_time": impossible_time(self.latency_ns)}
        if self.is_our_case:
            floor = _floor(self.contract.bytes, self.table.hardware.model, **self.case)
            found["below_floor"] = below_floor(self.latency_ns, floor)
        if ratio := self.versus_neighbours:
            found["far_from_neighbours"] = (
                f"It takes {ratio:.3g} times as long as the same kernel at the next size."
            )
        if ratio := self.versus_plain:
            found["far_from_bfloat16"] = (
                f"It takes {ratio:.3g} times as long as the same engine on this shape in bfloat16."
            )
        if self.spread > MAX_SPREAD:
            found["repeats_disagree"] = (
                f"The slowest of its {self.repeats} repeats takes {self.spread:.3g} times as long "
                "as the fastest."
            )
        return {code: reason for code, reason in found.items() if reason}


@lru_cache(maxsize=4096)
def _floor(bytes_formula: str, gpu: str, /, **case: Any) -> Floor | None:
    moved_bytes = work_of(bytes_formula, case)
    # A formula does not tell reads from writes. Half of each leaves the most to the cache.
    return bandwidth_floor([Traffic(moved_bytes / 2, moved_bytes / 2)], gpu)


@prepared
def _tables(name: str) -> QuerySet[ReportedTable]:
    found = ReportedTable.objects.filter(name=name).select_related("hardware")
    return found.order_by("hardware__model", "path")


class ReportedTimes:
    """One contract's reported times.

    `hardware` is any spelling of a GPU, or "" for all. `axes` gives a value, or a list of values,
    for any of the axes. Without the `tables` extra, nothing is found.
    """

    def __init__(self, contract: Contract) -> None:
        self.contract, self.claim = contract, contract.reported
        self._tables = list(_tables(self.claim.table)) if self.claim else []
        stated = self.claim.axes if self.claim else {}
        self._columns = {
            axis.name: stated.get(axis.name, axis.name)
            for axis in contract.axes
            if axis.default is None or axis.name in stated
        }

    def tables(self, hardware: str = "", number_format: str = "") -> list[ReportedTable]:
        """`number_format` is by default the contract's own, and may be `all`."""
        wanted = number_format or (self.claim and self.claim.format)
        return [
            table
            for table in self._tables
            if wanted in ("all", *table.formats)
            and (not hardware or card_key(table.hardware.model) == card_key(hardware))
        ]

    @property
    def size_axis(self) -> str | None:
        """Return the axis along which the tables sweep."""
        swept = {table.size_column for table in self._tables}
        return next((axis for axis, column in self._columns.items() if column in swept), None)

    def find(
        self,
        hardware: str = "",
        axes: Json | None = None,
        number_format: str = "",
        limit: int = 2000,
    ) -> tuple[list[ReportedTime], int]:
        """Return up to `limit` times, by case and then fastest first, and how many match."""
        wanted = self._wanted(axes or {}, number_format)
        if wanted is None:
            return [], 0
        from evidence.reported import arrow

        found: list[ReportedTime] = []
        total = 0
        for table in self.tables(hardware, number_format):
            rows, count = arrow.rows(table.blob_id, wanted, limit - len(found))
            found += [self._time(table, row) for row in rows]
            total += count
        return sorted(found, key=lambda one: (*one.case.values(), one.latency_ns)), total

    def values(
        self, axis: str, hardware: str = "", axes: Json | None = None, number_format: str = ""
    ) -> list[int]:
        """Return the values that `axis` has, where the others have those in `axes`."""
        others = {name: value for name, value in (axes or {}).items() if name != axis}
        wanted = self._wanted(others, number_format)
        if wanted is None or axis not in self._columns:
            return []
        from evidence.reported import arrow

        digests = [table.blob_id for table in self.tables(hardware, number_format)]
        return sorted(
            {v for one in digests for v in arrow.values(one, wanted, self._columns[axis])}
        )

    def nearest_case(self, hardware: str, axes: Json, number_format: str = "") -> Json | None:
        """Return a case that has a time. It keeps what it can of `axes`, then of our first case."""
        usual = self.contract.cases([])[0] | axes
        is_whole = self._columns.keys() <= axes.keys()
        if is_whole and (found := self.find(hardware, axes, number_format, limit=1)[0]):
            return found[0].case
        chosen: Json = {}
        for axis in sorted(self._columns, key=lambda n: (n not in axes, n == self.size_axis)):
            if not (offered := self.values(axis, hardware, chosen, number_format)):
                return None
            goal = usual[axis] or 1
            chosen[axis] = min(offered, key=lambda v: max(v / goal, goal / (v or 1)))
        return self._case(chosen)

    def _wanted(self, axes: Json, number_format: str) -> Mapping[str, Collection[Any]] | None:
        """Return the values that columns must have, or None if no row can match."""
        if self.claim is None or not self._tables or missing_extra():
            return None
        wanted: dict[str, list[Any]] = {
            column: value if isinstance(value, list) else [value]
            for column, value in self.claim.where.items()
        }
        if number_format != "all":
            wanted["format"] = [number_format or self.claim.format]
        fixed = self._case({})
        for axis, given in axes.items():
            values = given if isinstance(given, list) else [given]
            if axis in self._columns:
                wanted[self._columns[axis]] = values
            elif fixed.get(axis) not in values:
                return None
        return wanted

    def _case(self, axes: Json) -> Json:
        return self.contract.complete({**axes, "dtype": self.claim and self.claim.dtype})

    def _time(self, table: ReportedTable, row: Json) -> ReportedTime:
        used = {*FACT_COLUMNS, *self._columns.values(), *(self.claim.where if self.claim else ())}
        return ReportedTime(
            self.contract,
            table,
            self._case({axis: row.get(column) for axis, column in self._columns.items()}),
            row["format"],
            {name: value for name, value in row.items() if name not in used},
            row["version"],
            row["kernel_source"],
            row["latency_ns"],
            row["repeats"],
            row["spread"],
            row["versus_neighbours"],
            row["versus_plain"],
        )
