"""Lists the libraries that `bench` measures, and installs them at their pinned versions."""

from django.conf import settings
from django.core.management.base import CommandParser

from authoring.library_report import library_lines, library_rows
from contests.environments import install_libraries
from contests.folders import shipped_libraries
from kernelproof.management import base
from runner.spec import Json


class Command(base.Command):
    group = base.Group.MEASURE
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "action",
            nargs="?",
            choices=["install"],
            help="Make their environments in KERNELPROOF_HOME, or bring those up to date.",
        )
        names = ", ".join(shipped_libraries())
        parser.add_argument("names", nargs="*", metavar="NAME", help=f"{names}. Default: all.")

    def run(self, options: Json) -> None:
        if options["action"]:
            install_libraries(settings.HOME, options["names"])
        rows = library_rows()
        lines = library_lines(rows)
        if options["action"]:
            lines += ["", "`kernelproof bench all` measures them. Restart any running worker."]
        self.report({"libraries": rows}, lines)
