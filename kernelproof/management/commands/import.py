from django.core.management.base import CommandParser
from django.db import transaction

from catalog.errors import InputError
from catalog.models import Operation, Problem
from kernelproof.management import base
from mirror.publishing import publish
from mirror.readers import gpumode, kernelindex
from mirror.records import Report
from runner.spec import Json

READERS = {"kernelindex": kernelindex.open_export, "reference-kernels": gpumode.open_checkout}
MAX_PRINTED_SKIPS = 20


class Command(base.Command):
    help = "Loads an upstream's records into the catalog. A second run adds nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("format", choices=READERS)
        parser.add_argument("location", nargs="?", metavar="PATH-or-URL")
        parser.add_argument("--dry-run", action="store_true", help="Report, and store nothing.")

    def run(self, options: Json) -> None:
        reader = READERS[options["format"]]
        with reader(options["location"], self.progress) as items, transaction.atomic():
            report = publish(items, self.progress)
            if report.skips and not report.kinds:
                first = report.skips[0]
                raise InputError(f"Nothing in it could be read. {first.origin}: {first.reason}")
            measurable = Operation.objects.filter(
                problem_key__in=Problem.objects.values("key")
            ).count()
            transaction.set_rollback(options["dry_run"])
        lines = [*_lines(report), f"Operations with reference code: {measurable:,}."]
        if options["dry_run"]:
            lines.append("This was a dry run: nothing was stored.")
        self.report({**report.to_json(), "measurableOperations": measurable}, lines)


def _lines(report: Report) -> list[str]:
    lines = [f"{'':26}{'added':>9}{'updated':>9}{'unchanged':>11}"]
    for kind in report.kinds:
        added, updated = report.added[kind], report.updated[kind]
        lines.append(f"{kind:26}{added:>9,}{updated:>9,}{report.unchanged[kind]:>11,}")
    for table in report.skipped_tables:
        lines.append(f"Skipped {base.count(table.rows, 'row')} of {table.name}: {table.reason}.")
    lines += [f"Skipped {skip.origin}: {skip.reason}" for skip in report.skips[:MAX_PRINTED_SKIPS]]
    if report.skipped_rows > MAX_PRINTED_SKIPS:
        lines.append(f"{report.skipped_rows:,} were skipped in all. --json lists more of them.")
    return lines + [f"Warning: {warning}" for warning in report.warnings]
