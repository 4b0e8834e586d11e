"""Puts a whole copy back, row for row and key for key, into an empty database."""

from collections.abc import Callable, Iterator
from typing import Any

from django.core.management.color import no_style
from django.db import connection, transaction

from catalog.db.statistics import update_statistics
from evidence.refresh import refresh
from jobs.locks import Lock, advisory_lock
from mirror.exports.columns import read_value
from mirror.exports.framing import ExportFile, ExportLine
from mirror.exports.locating import locate
from mirror.exports.tables import ExportedTable, tables
from mirror.fetch.request import Request
from mirror.publish.records import Fetched, Report
from runner.errors import InputError
from runner.spec import Json

BATCH_ROWS, BATCH_BYTES = 500, 4 << 20


def restore(request: Request, before_commit: Callable[[Report], None]) -> Report:
    """Restore a whole copy. If the database already holds that copy, nothing changes."""
    export = locate(request)
    if export.scope != "whole":
        raise InputError(
            "This is a public export, which lacks what a restore needs. Import it without "
            "--restore, or make a copy with `kernelproof export --whole`."
        )
    report = Report(fetched=Fetched(export.check(request.on_step)))
    with transaction.atomic():
        advisory_lock(Lock.IMPORT)
        is_empty = not any(table.model._base_manager.exists() for table in tables("whole"))
        counts = report.added if is_empty else report.unchanged
        for table, rows in _batches(export, report):
            (_insert if is_empty else _require_stored)(table, rows)
            counts[table.name] += len(rows)
            request.on_step(f"Read {counts.total():,} rows")
        if is_empty:
            _rebuild(request.on_step)
        before_commit(report)
    return report


def _batches(export: ExportFile, report: Report) -> Iterator[tuple[ExportedTable, list[Json]]]:
    # A table goes by the database's name until it becomes a kind, and older copies still do.
    by_name = {name: t for t in tables("whole") for name in (t.name, t.model._meta.db_table)}
    rows: list[Json] = []
    name, size_bytes = "", 0
    for line in export.rows():
        if rows and (line.table != name or len(rows) == BATCH_ROWS or size_bytes > BATCH_BYTES):
            yield by_name[name], rows
            rows, size_bytes = [], 0
        name, size_bytes = line.table, size_bytes + len(line.text)
        try:
            rows.append(_values(by_name.get(name), line, report))
        except InputError as error:
            raise InputError(f"Line {line.number} ({name}) cannot be restored: {error}.") from None
    if rows:
        yield by_name[name], rows


def _values(table: ExportedTable | None, line: ExportLine, report: Report) -> Json:
    row, is_altered = (line.row(), False) if connection.vendor == "sqlite" else line.storable_row()
    if table is None or row.keys() - {field.name for field in table.fields}:
        raise InputError("it holds what only a newer Kernelproof can store. Upgrade first")
    warning = f"Characters in {table.name} that PostgreSQL cannot hold became U+FFFD."
    if is_altered and warning not in report.warnings:
        report.warnings.append(warning)
    return {field.attname: read_value(field, row) for field in table.fields}


def _insert(table: ExportedTable, rows: list[Json]) -> None:
    """Insert with plain SQL, since `bulk_create` lets `auto_now` replace a stored value."""
    fields, quote = table.model._meta.concrete_fields, connection.ops.quote_name
    columns = ", ".join(quote(str(field.column)) for field in fields)
    marks = ", ".join(["%s"] * len(fields))
    with connection.cursor() as cursor:
        values = [
            [
                f.get_db_prep_save(
                    row[f.attname] if f.attname in row else f.get_default(), cursor.db
                )
                for f in fields
            ]
            for row in rows
        ]
        name = quote(table.model._meta.db_table)
        cursor.executemany(f"INSERT INTO {name} ({columns}) VALUES ({marks})", values)


def _require_stored(table: ExportedTable, rows: list[Json]) -> None:
    key = table.model._meta.pk.attname
    wanted: dict[Any, Json] = {row[key]: row for row in rows}
    stored = table.model._base_manager.filter(pk__in=wanted).values(*rows[0])
    if {row[key]: row for row in stored} != wanted:
        raise InputError(
            f"This catalog is not empty, and its {table.name} differ from the copy's. "
            "Restore into a new KERNELPROOF_HOME or an empty database, before `serve` first runs."
        )


def _rebuild(on_step: Callable[[str], None]) -> None:
    connection.check_constraints()
    models = [table.model for table in tables("whole")]
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    update_statistics(*models)
    on_step("Ranking")
    # No export holds ranks, so every cohort is outdated. A scan would add rows that the copy lacks.
    refresh(on_step, may_scan=False)
