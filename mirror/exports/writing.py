"""Streams the catalog as an export. The same catalog gives the same bytes."""

from collections.abc import Generator, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from catalog.contracts import StoredContract, stored_contracts
from catalog.descriptions import proprietary_operation_ids, taken_down_operation_ids
from catalog.models import (
    Blob,
    Implementation,
    Operation,
    OtherName,
    Skill,
    SkillFile,
    SourceFile,
    is_taken_down,
)
from catalog.skills import files as skills
from catalog.source import is_served, is_unquotable
from evidence.models import EdgeReportFile, ResultFile, Run, RunProfile
from evidence.withholding import WITHHELD, without_output, without_reasons
from mirror.exports.internal import public_rows
from mirror.exports.snapshot import Read, streamed_snapshot
from mirror.exports.tables import ExportedTable, Scope, naming_column, tables
from mirror.publish.kinds import KINDS
from runner.spec import Json

ROWS_PER_FETCH, LARGE_ROWS_PER_FETCH = 200, 4
LARGE_MODELS = (Blob, ResultFile, RunProfile)
# The rows that hold a kernel's output, each with its way to that kernel.
KERNEL_OF_OUTPUT: dict[Any, str] = {
    Run: "implementation",
    ResultFile: "run__implementation",
    EdgeReportFile: "implementation",
}


def exported_rows(scope: Scope) -> Generator[tuple[str, Json]]:
    """Yield rows in the order of their keys, which breaks ties in ranks and lists."""
    with streamed_snapshot() as read:
        for table in tables(scope):
            for row in (_public_rows if scope == "public" else _whole_rows)(table, read):
                yield table.name, row


def _whole_rows(table: ExportedTable, read: Read) -> Iterator[Json]:
    columns = {field.name: field.attname for field in table.fields}
    return _select(table, table.model._base_manager.all(), columns, read)


def _public_rows(table: ExportedTable, read: Read) -> Iterator[Json]:
    model = table.model
    columns = {
        field.name: f"{field.name}__{naming_column(field.related_model)}"
        if field.related_model
        else field.name
        for field in table.fields
    }
    rows = public_rows(model)
    if model is Blob:
        served = public_rows(Implementation).filter(is_served())
        served_skills = public_rows(Skill).filter(skills.is_served())
        rows = rows.filter(
            Q(pk__in=SourceFile.objects.filter(implementation__in=served).values("digest"))
            | Q(pk__in=SkillFile.objects.filter(skill__in=served_skills).values("digest"))
        )
    if model in KERNEL_OF_OUTPUT:
        kernel = Implementation.objects.filter(pk=OuterRef(KERNEL_OF_OUTPUT[model]))
        rows = rows.annotate(is_withheld=Exists(kernel.filter(is_unquotable())))
        columns["is_withheld"] = "is_withheld"
    if model is Implementation:
        rows, columns["is_withheld"] = rows.annotate(is_withheld=is_taken_down()), "is_withheld"
    closed = proprietary_operation_ids() | taken_down_operation_ids() if model is Operation else ()
    contracts = {c.operation.pk: c for c in stored_contracts()} if model is Operation else {}
    names = _other_names(table, read)
    named_pk, named = next(names, (None, []))
    for row in _select(table, rows, {"pk": "pk", **columns}, read):
        if (pk := row.pop("pk")) == named_pk:
            row["other_names"] = named
            named_pk, named = next(names, (None, []))
        if row.pop("is_withheld", pk in closed):
            _withhold(model, row)
        if contract := contracts.get(pk):
            _narrow_contract(row["manifest"]["spec"]["contract"], contract, is_closed=pk in closed)
        yield row


def _narrow_contract(stated: Json, contract: StoredContract, *, is_closed: bool) -> None:
    """Take out of a contract the code that is not served, and the adapters that stay behind."""
    if is_closed or contract.withholds_dispatch():
        stated["dispatch"] = None
    kernels = public_rows(Implementation).filter(operation=contract.operation)
    digests = set(kernels.values_list("digest", flat=True))
    for part in filter(None, (stated, stated.get("training"))):
        part["adapters"] = [one for one in part["adapters"] if one.get("digest") in digests]


def _withhold(model: object, row: Json) -> None:
    """Take out of a row the text that may quote source."""
    if model is Run:
        row["reason"] = row["reason"] and WITHHELD
    elif model is ResultFile:
        row["document"] = without_output(row["document"])
    elif model is EdgeReportFile:
        row["document"] = without_reasons(row["document"])
    else:
        row["description"] = ""
        # No digest holds these two.
        for section, key in (("metadata", "description"), ("spec", "checklist")):
            if isinstance(stated := row["manifest"].get(section), dict):
                stated.pop(key, None)


def _select(
    table: ExportedTable, rows: QuerySet[Any], columns: dict[str, str], read: Read
) -> Iterator[Json]:
    per_fetch = LARGE_ROWS_PER_FETCH if table.model in LARGE_MODELS else ROWS_PER_FETCH
    for values in read(rows.order_by("pk").values_list(*columns.values()), per_fetch):
        yield dict(zip(columns, values, strict=True))


def _other_names(table: ExportedTable, read: Read) -> Iterator[tuple[Any, list[str]]]:
    """Yield each row's key with its other names, in the order of the keys."""
    if not KINDS[table.model].has_other_names:
        return
    names = OtherName.of(table.model).filter(row_id__in=public_rows(table.model).values("pk"))
    pairs = read(names.order_by("row_id").values_list("row_id", "name"), ROWS_PER_FETCH)
    for pk, group in groupby(pairs, itemgetter(0)):
        yield pk, sorted(name for _, name in group)
