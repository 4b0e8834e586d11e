"""Stops serving the source of a kernel or skill, or lists the takedowns."""

from django.core.management.base import CommandParser
from django.db import transaction

from api.common.parts import timestamp
from catalog import takedowns
from catalog.models import Implementation, Skill, Takedown
from evidence.takedowns import lift, take_down
from evidence.units import plural
from kernelproof.management import base
from runner.errors import InputError
from runner.spec import Json

MAX_PRINTED_SLUGS = 20
NOTHING_HELD = (
    "No kernel, skill or problem here has that file. It will not be served if it arrives."
)


class Command(base.Command):
    group = base.Group.CATALOG

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("reference", nargs="?", metavar="SLUG-or-FILE-DIGEST")
        parser.add_argument("--reason", default="", help="Shown in place of the source.")
        parser.add_argument("--file", action="append", default=[], help="Only this file of it.")
        parser.add_argument("--all-revisions", action="store_true")
        parser.add_argument("--lift", action="store_true", help="Serve it again.")
        parser.add_argument("--dry-run", action="store_true", help="Report, and change nothing.")

    def run(self, options: Json) -> None:
        if not options["reference"]:
            if any(options[key] for key in ("reason", "file", "all_revisions", "lift")):
                raise InputError("Name the implementation, or the digest of a file.")
            self._list()
            return
        digests = takedowns.digests_of(
            options["reference"],
            options["file"],
            all_revisions=options["all_revisions"],
            with_stock=options["lift"],
        )
        with transaction.atomic():
            if options["lift"]:
                digests = lift(digests, options["reason"])
            else:
                take_down(digests, options["reason"])
            transaction.set_rollback(options["dry_run"])
        slugs = takedowns.slugs_with(digests, Implementation)
        skills = takedowns.slugs_with(digests, Skill)
        problems = [*dict.fromkeys(one.slug for one, _, _ in takedowns.problem_files(digests))]
        held, counts = (
            [*slugs, *skills, *problems],
            {"skill": len(skills), "problem": len(problems)},
        )
        others = "".join(f" and {plural(count, kind)}" for kind, count in counts.items() if count)
        lines = [
            f"{'Restored' if options['lift'] else 'Took down'} {plural(len(digests), 'file')}, "
            f"which belong to {plural(len(slugs), 'implementation')}{others}.",
            *(f"  {slug}" for slug in held[:MAX_PRINTED_SLUGS]),
            *["  and more, which --json lists"] * (len(held) > MAX_PRINTED_SLUGS),
            *[NOTHING_HELD] * (not held and not options["lift"]),
            *["This was a dry run: nothing was changed."] * options["dry_run"],
        ]
        holders = {"implementations": slugs, "skills": skills, "problems": problems}
        self.report({"files": sorted(digests), **holders}, lines)

    def _list(self) -> None:
        rows = [
            {
                "digest": takedown.digest,
                "reason": takedown.reason,
                "at": timestamp(takedown.at),
                "liftedAt": takedown.lifted_at and timestamp(takedown.lifted_at),
            }
            for takedown in Takedown.objects.order_by("pk")
        ]
        lines = [
            f"{row['at']} {row['digest']} {'lifted' if row['liftedAt'] else 'in force'}: "
            f"{row['reason']}"
            for row in rows
        ]
        self.report({"takedowns": rows}, lines or ["Nothing has been taken down."])
