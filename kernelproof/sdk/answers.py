"""What a measurement found. Each answer keeps the JSON that it was made from as `document`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from kernelproof.client.answers import Json


@dataclass(frozen=True)
class CaseTime:
    """One case's time in its 95% interval. `speedup` is over the problem's reference."""

    case: Json
    time_ns: float
    low_ns: float
    high_ns: float
    speedup: float


@dataclass(frozen=True)
class EdgeCaseOutcome:
    """`outcome` is `right`, `refused`, `wrong`, `crashed` or `not_tried`."""

    name: str
    dtype: str
    required: bool
    outcome: str
    reason: str | None

    @classmethod
    def of(cls, row: Json) -> Self:
        return cls(row["name"], row["dtype"], row["required"], row["outcome"], row["reason"])


@dataclass(frozen=True)
class Measurement:
    """`time_ns` is the problem's score, and is None unless the kernel passed."""

    status: str
    reason: str | None
    device: str
    time_ns: float | None
    cases: list[CaseTime]
    document: Json = field(repr=False)

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def edge_cases(self) -> list[EdgeCaseOutcome]:
        """Only a kernel's folder for a contract goes through them."""
        return [*map(EdgeCaseOutcome.of, self.document.get("edgeCases", []))]

    @classmethod
    def of(cls, result: Json) -> Self:
        cases = [
            CaseTime(one["args"], one["medianNs"], one["lowNs"], one["highNs"], one["speedup"])
            for one in result["cases"]
        ]
        time_ns = result["score"]["valueNs"] if result["score"] else None
        device = result["device"]["name"]
        return cls(result["status"], result["reason"], device, time_ns, cases, result)


@dataclass(frozen=True)
class BenchRow:
    """One kernel on one case in one mode. A kernel of your own has no `library`."""

    kernel: str
    library: str | None
    case: Json
    mode: str
    status: str
    reason: str | None
    time_ns: float | None
    rank: int | None
    gain_over_pytorch: float | None
    document: Json = field(repr=False)
    # Its kernel's, in its case's dtype.
    edge_cases: list[EdgeCaseOutcome] = field(default_factory=list, repr=False)
    # The most GPU memory that a call holds beyond its inputs.
    peak_bytes: int | None = None

    @classmethod
    def of(cls, row: Json, edge_rows: Sequence[Json] = ()) -> Self:
        subject = row["kernel"], row["case"]["dtype"]
        own = [one for one in edge_rows if (one["kernel"], one["dtype"]) == subject]
        same = {key: row[key] for key in ("kernel", "library", "case", "mode", "status", "reason")}
        return cls(
            **same,
            time_ns=row["medianNs"],
            rank=row["rank"],
            gain_over_pytorch=row["gainOverPytorch"],
            document=row,
            edge_cases=[*map(EdgeCaseOutcome.of, own)],
            peak_bytes=row["peakBytes"],
        )
