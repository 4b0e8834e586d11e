"""Copies a kernel's exact source into a folder, with its notice and provenance."""

from pathlib import Path

from django.core.management.base import CommandParser

from kernelproof.client.api import Api
from kernelproof.client.provenance import verify
from kernelproof.client.vendoring import vendor
from kernelproof.management import base
from planning.dispatch import package
from planning.dispatch.vendoring import vendor_contract
from runner.errors import InputError
from runner.shell import shell_command
from runner.spec import MODES, Json


class Command(base.Command):
    group = base.Group.FIND
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("slug", nargs="?", metavar="SLUG")
        parser.add_argument("folder", nargs="?", type=Path, metavar="DIR")
        base.add_api_argument(parser)
        parser.add_argument(
            "--accept-unknown-license",
            action="store_true",
            help="Copy a kernel whose author gave no licence.",
        )
        parser.add_argument(
            "--verify", type=Path, metavar="DIR", help="Tell, offline, whether a copy was edited."
        )
        parser.add_argument(
            "--best",
            action="store_true",
            help="Read SLUG as a contract, and write a package that calls its winners.",
        )
        parser.add_argument("--gpu", metavar="NAME", help="With --best. Default: every device.")
        parser.add_argument(
            "--mode", choices=MODES, help="With --best. Default: graph, if measured."
        )
        base.add_library_argument(parser, "--best")

    def run(self, options: Json) -> None:
        if (options["gpu"] or options["mode"] or options["library"]) and not options["best"]:
            raise InputError(
                "--gpu, --mode and --library choose among winners, so they need --best."
            )
        if options["best"] and options["folder"] and not options["verify"]:
            self._vendor_best(options)
        elif options["verify"] and not options["slug"]:
            self._verify(options["verify"])
        elif options["folder"] and not options["verify"]:
            with Api(options["api"]) as api:
                outcome = vendor(
                    api,
                    options["slug"],
                    options["folder"],
                    accept_unknown_license=options["accept_unknown_license"],
                )
            self.report(outcome, _outcome_lines(options["folder"], outcome))
        else:
            raise InputError(
                "Use `vendor SLUG DIR`, `vendor --best CONTRACT DIR` or `vendor --verify DIR`."
            )

    def _vendor_best(self, options: Json) -> None:
        with Api(options["api"]) as api:
            setting = options["gpu"] or "", options["mode"] or ""
            report = vendor_contract(
                api, options["slug"], *setting, options["folder"], options["library"]
            )
        self.report(report, package.report_lines(report))

    def _verify(self, folder: Path) -> None:
        files = verify(folder)
        faults = [file for file in files if file["state"] != "unchanged"]
        self.report({"intact": not faults, "files": files}, _file_lines(files))
        if faults:
            self.fail(", ".join(f"{file['path']} is {file['state']}" for file in faults) + ".")


def _file_lines(files: list[Json]) -> list[str]:
    return [f"{file['state']:10} {file['path']}" for file in files]


def _outcome_lines(folder: Path, outcome: Json) -> list[str]:
    lines = _file_lines(outcome["files"]) + [f"Warning: {one}" for one in outcome["warnings"]]
    if outcome["requirements"]:
        lines.append(f"It needs: {shell_command('pip install', *outcome['requirements'])}")
    if outcome["example"]:
        lines.append(f"Try it: {shell_command('python', folder / outcome['example'])}")
    return lines
