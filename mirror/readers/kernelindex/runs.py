"""Reads the export's runs. They all count as reported, whatever the export says of them.

A run on another operation's workload ranks under the workload's operation, with a caveat. Scores in
seconds and latencies in nanoseconds each keep their unit. An `unknown` architecture comes from the
GPU's name.
"""

from collections.abc import Iterator

from msgspec import convert

from catalog.hardware import hardware_row
from evidence import models
from evidence.units import NANOSECONDS_PER
from mirror.publish.records import Item, Link, Record, Skip
from mirror.readers.kernelindex import rows
from mirror.readers.kernelindex.direct_names import DirectNames
from mirror.readers.kernelindex.export import Export
from mirror.readers.kernelindex.implementations import by_id
from runner.errors import InputError


def read_evidence(export: Export, names: DirectNames) -> Iterator[Item]:
    reader = _RunReader(names)
    yield from export.read("benchmark_runs", rows.RunRow, reader.run)
    for row, origin in reader.without_value:
        try:
            yield from reader.records(row, origin)
        except InputError as error:
            yield Skip(origin, str(error))
    yield from export.read("measurements", rows.MeasurementRow, _measurement)
    yield from reader.withdrawals


class _RunReader:
    def __init__(self, names: DirectNames) -> None:
        self._names = names
        # Held back, since a run may supersede one on a later line.
        self.withdrawals: list[Item] = []
        # Held back, so that a run with a value is the one that gives a cohort its unit.
        self.without_value: list[tuple[rows.RunRow, str]] = []
        self._cohorts_seen: dict[str, tuple[object, ...]] = {}

    def run(self, row: rows.RunRow, origin: str) -> list[Item]:
        convert(row.manifest, rows.RunManifest)
        if row.primary_value is None:
            self.without_value.append((row, origin))
            return []
        return self.records(row, origin)

    def records(self, row: rows.RunRow, origin: str) -> list[Item]:
        if row.primary_value is not None and row.primary_unit not in NANOSECONDS_PER:
            raise InputError(f"its unit {row.primary_unit!r} is not a time")
        native = row.manifest["run"]["spec"].get("sourceNative", {})
        run = models.Run(
            public_id=row.id,
            digest=row.run_digest,
            external_id=native.get("externalId", ""),
            status=row.status,
            value=row.primary_value,
            low=row.uncertainty_low,
            high=row.uncertainty_high,
            sample_count=row.sample_count,
            observed_at=row.observed_at,
            published_at=row.published_at or row.observed_at,
            manifest=row.manifest,
        )
        links = {
            "implementation": by_id(row.implementation_id),
            "cohort": Link("key", row.comparison_key),
            "upstream": by_id(row.source_id),
        }
        record = Record(run, origin, links, same_as=self._names.run(row.manifest))
        items = [*self._cohort(row, origin), record]
        self._note_withdrawals(row, origin)
        return items

    def _cohort(self, row: rows.RunRow, origin: str) -> list[Item]:
        """Return a cohort's records at its first run. Upstream's order holds only within one."""
        facts = (row.workload_id, row.hardware_model, row.primary_metric, row.primary_unit)
        if row.comparison_key in self._cohorts_seen:
            compared = 2 if row.primary_value is None else len(facts)
            if self._cohorts_seen[row.comparison_key][:compared] != facts[:compared]:
                raise InputError("its workload, GPU or unit differs from the rest of its cohort")
            return []
        self._cohorts_seen[row.comparison_key] = facts
        device = hardware_row(row.hardware_model, row.hardware_vendor, row.hardware_architecture)
        cohort = models.Cohort(
            key=row.comparison_key,
            profile=models.Cohort.Profile.UPSTREAM,
            protocol_summary=_protocol_summary(row),
            metric=row.primary_metric,
            unit=row.primary_unit or "",
            statistic=row.primary_statistic or "",
        )
        links = {"workload": by_id(row.workload_id), "hardware": Link("model", row.hardware_model)}
        # The export keeps failed runs in cohorts of their own.
        same_as = None if row.primary_value is None else self._names.cohort(row.manifest)
        return [Record(device, origin), Record(cohort, origin, links, same_as=same_as)]

    def _note_withdrawals(self, row: rows.RunRow, origin: str) -> None:
        this_run = Link("digest", row.run_digest)
        if row.retracted_at is not None:
            reason = str(row.retraction_reason or "Retracted upstream, with no reason given.")
            retraction = models.Withdrawal(reason=reason, at=row.retracted_at)
            self.withdrawals.append(Record(retraction, origin, {"run": this_run}))
        if row.supersedes_id is not None:
            correction = models.Withdrawal(reason="Corrected upstream.", at=row.observed_at)
            links = {"run": by_id(row.supersedes_id), "replacement": this_run}
            self.withdrawals.append(Record(correction, origin, links))


def _protocol_summary(row: rows.RunRow) -> str:
    """Describe the protocol, with the harness version and fleet that tell cohorts apart."""
    harness = row.manifest["protocol"]["spec"].get("harness", {})
    fleet = str(row.manifest["environment"]["spec"].get("hardware", {}).get("formFactor", ""))
    parts = [row.environment_summary or harness.get("name"), harness.get("version")]
    summary = " ".join(str(part) for part in parts if part)
    return f"{summary}, {fleet.replace(':', ' ')}" if fleet else summary


def _measurement(row: rows.MeasurementRow, origin: str) -> list[Item]:
    measurement = models.Measurement(
        metric=row.metric,
        statistic=row.statistic,
        unit=row.unit,
        value=row.value,
        sample_count=row.sample_count,
    )
    return [Record(measurement, origin, {"run": by_id(row.run_id)})]
