"""The one path by which any reader's records enter the catalog: all of them, or none."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Model, QuerySet

from catalog import models as catalog
from catalog.identity import distinct_slug
from evidence import models as evidence
from evidence.standings import rerank
from mirror.records import Doubt, Item, Link, Record, Report, Skip, SkippedTable

BATCH_RECORDS = 900


@dataclass(frozen=True)
class Kind:
    name: str
    # The columns that make two rows the same row.
    identity: tuple[str, ...]
    # Columns in which a known row follows a later import that has something to say.
    follows: tuple[str, ...] = ()
    # Columns in which a record must agree with the known row, or be skipped.
    agrees: tuple[str, ...] = ()
    # Columns that a known row always takes.
    refreshes: tuple[str, ...] = ()


# Each kind links only to those before it.
KINDS: dict[type[Model], Kind] = {
    catalog.Upstream: Kind("sources", ("slug",)),
    catalog.Project: Kind("projects", ("slug",)),
    catalog.Hardware: Kind("hardware", ("model",)),
    catalog.Operation: Kind("operations", ("digest",), follows=("problem_key",)),
    catalog.OperationAlias: Kind("aliases", ("operation_id", "name")),
    catalog.Workload: Kind("workloads", ("digest",)),
    catalog.Blob: Kind("blobs", ("digest",)),
    catalog.Problem: Kind("problems", ("key", "digest"), refreshes=("imported_at",)),
    catalog.Terms: Kind("terms", ("digest",)),
    catalog.Artifact: Kind("artifacts", ("digest",)),
    catalog.Implementation: Kind(
        "implementations",
        ("digest",),
        follows=("terms_id", "upstream_id", "license_declared", "license_concluded"),
    ),
    catalog.SourceFile: Kind("files", ("implementation_id", "path")),
    evidence.Cohort: Kind("cohorts", ("key",), agrees=("workload_id", "hardware_id", "unit")),
    evidence.Run: Kind("runs", ("digest",)),
    evidence.Measurement: Kind("measurements", ("run_id", "metric", "statistic", "unit")),
    evidence.Withdrawal: Kind("withdrawals", ("run_id",)),
}


@transaction.atomic
def publish(items: Iterable[Item], on_step: Callable[[str], None] = lambda step: None) -> Report:
    """A record must come after those it links to."""
    publisher = _Publisher()
    for count, item in enumerate(items, 1):
        publisher.take(item)
        if count % BATCH_RECORDS == 0:
            publisher.flush()
            on_step(f"Published {count:,} records")
    publisher.flush()
    rerank(publisher.changed_cohort_ids)
    return publisher.report


def _rows(model: type[Model]) -> QuerySet[Any]:
    return model._default_manager.all()


class _Publisher:
    def __init__(self) -> None:
        self.report = Report()
        self.changed_cohort_ids: set[int] = set()
        self._pending: dict[type[Model], list[Record]] = defaultdict(list)
        # Ids under which this input refers to rows that the catalog knows by another.
        self._other_ids: dict[tuple[type[Model], Link], Any] = {}

    def take(self, item: Item) -> None:
        if isinstance(item, Skip):
            self.report.skip(item)
        elif isinstance(item, SkippedTable):
            self.report.skipped_tables.append(item)
        elif isinstance(item, Doubt):
            self.report.warnings.append(item.text)
        else:
            self._pending[type(item.row)].append(item)

    def flush(self) -> None:
        for model, kind in KINDS.items():
            if records := self._pending.pop(model, None):
                self._publish(model, kind, self._linked(model, records))

    def _linked(self, model: type[Model], records: list[Record]) -> list[Record]:
        """Fills in foreign keys, and skips records that point at nothing."""
        wanted: dict[tuple[str, str], set[Any]] = defaultdict(set)
        for record in records:
            for name, link in record.links.items():
                wanted[name, link.column].add(link.value)
        keys: dict[tuple[str, Link], Any] = {}
        for (name, column), values in wanted.items():
            target: Any = model._meta.get_field(name).related_model
            matches = _rows(target).filter(**{f"{column}__in": values})
            found = dict(matches.values_list(column, "pk"))
            for link in (Link(column, value) for value in values):
                keys[name, link] = self._other_ids.get((target, link), found.get(link.value))
        linked = []
        for record in records:
            for name, link in record.links.items():
                if keys[name, link] is None:
                    self.report.skip(Skip(record.origin, f"its {name} {link.value} is not known"))
                    break
                setattr(record.row, f"{name}_id", keys[name, link])
            else:
                linked.append(record)
        return linked

    def _publish(self, model: type[Model], kind: Kind, records: list[Record]) -> None:
        has_id = issubclass(model, catalog.Published)
        leading = {getattr(record.row, kind.identity[0]) for record in records}
        columns = ["pk", *kind.identity, *kind.follows, *kind.agrees, *["public_id"] * has_id]
        stored = _rows(model).filter(**{f"{kind.identity[0]}__in": leading}).values(*columns)
        known = {tuple(row[column] for column in kind.identity): row for row in stored}
        new: dict[tuple[Any, ...], Record] = {}
        repeats: list[Record] = []
        for record in records:
            identity = tuple(getattr(record.row, column) for column in kind.identity)
            if identity in known:
                self._revisit(kind, record, known[identity])
            elif new.setdefault(identity, record) is not record:
                repeats.append(record)
        fresh = self._with_free_ids(model, list(new.values())) if has_id else list(new.values())
        rows = [record.row for record in fresh]
        if model in (catalog.Operation, catalog.Implementation):
            _give_free_slugs(model, rows)
        _rows(model).bulk_create(rows)
        self.report.added[kind.name] += len(rows)
        self._note_changes(model, rows)
        if repeats:
            self._publish(model, kind, repeats)

    def _revisit(self, kind: Kind, record: Record, stored: dict[str, Any]) -> None:
        row = record.row
        if any(getattr(row, column) != stored[column] for column in kind.agrees):
            name = stored[kind.identity[0]]
            self.report.skip(Skip(record.origin, f"{name} already names other {kind.name}"))
            self._other_ids[type(row), Link(kind.identity[0], name)] = None
            return
        if isinstance(row, catalog.Published) and row.public_id != stored["public_id"]:
            self._other_ids[type(row), Link("public_id", row.public_id)] = stored["pk"]
        stated = [c for c in kind.follows if getattr(row, c) or c in record.clears]
        differing = [column for column in stated if getattr(row, column) != stored[column]]
        (self.report.updated if differing else self.report.unchanged)[kind.name] += 1
        if changes := {column: getattr(row, column) for column in (*differing, *kind.refreshes)}:
            _rows(type(row)).filter(pk=stored["pk"]).update(**changes)

    def _with_free_ids(self, model: type[Model], records: list[Record]) -> list[Record]:
        ids = [vars(record.row)["public_id"] for record in records]
        taken = set(_rows(model).filter(public_id__in=ids).values_list("public_id", flat=True))
        free = []
        for record, public_id in zip(records, ids, strict=True):
            if public_id in taken:
                reason = f"its id {public_id} already names a row with other content"
                self.report.skip(Skip(record.origin, reason))
                # Whatever points at this id means the skipped row, not the one that holds it.
                self._other_ids[model, Link("public_id", public_id)] = None
            else:
                taken.add(public_id)
                free.append(record)
        return free

    def _note_changes(self, model: type[Model], rows: list[Any]) -> None:
        if model is evidence.Run:
            self.changed_cohort_ids.update(row.cohort_id for row in rows)
        elif model is evidence.Withdrawal:
            self.changed_cohort_ids.update(row.run.cohort_id for row in rows)


def _give_free_slugs(model: type[Model], rows: list[Any]) -> None:
    """The first row to arrive keeps a slug for good, so that no link ever changes its target."""
    holders = _rows(model).filter(slug__in={row.slug for row in rows})
    taken = set(holders.values_list("slug", flat=True))
    for row in rows:
        if row.slug in taken:
            row.slug = distinct_slug(row.slug, row.digest)
        taken.add(row.slug)
