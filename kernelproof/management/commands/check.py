"""Tests the kernel in a folder against its problem's reference, and times it.

With --quick or --tests-only, it does less in one process, and keeps PyTorch loaded for the next.
With --baseline, it measures an earlier kernel in turns with it, and fails on a regression.
With --op, it lists the steps of adding an operator to a FlashInfer or TileGym checkout.
With no folder, it runs Django's check of this installation, and takes that command's flags.
"""

import argparse
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core.management.base import CommandParser
from django.core.management.commands.check import Command as DjangoCheck

from authoring import gate, gate_report
from authoring.checking import CheckOptions, Depth, check_folder
from authoring.reports import operator_lines
from evidence.units import plural
from kernelproof.management import base
from mirror.readers.kernel_folder import MANIFEST_NAME
from mirror.readers.library import check_operator
from runner.errors import InputError
from runner.spec import MODES, Json


class Command(base.Command, DjangoCheck):
    group = base.Group.WRITE
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        for action in parser._actions:
            if action.dest == "args":
                action.metavar, action.help = "DIR", "A kernel's folder, or a library's checkout."
            elif action.dest in ("tags", "list_tags", "deploy", "fail_level", "databases"):
                action.help = argparse.SUPPRESS
        parser.add_argument("--op", metavar="NAME", help="The operator to look for in a checkout.")
        parser.add_argument(
            "--device", choices=["cuda", "cpu"], default="cuda", help="Default: cuda."
        )
        parser.add_argument("--mode", choices=MODES, default="device", help="Default: device.")
        base.add_case_argument(parser)
        base.add_pass_argument(parser)
        depth = parser.add_mutually_exclusive_group()
        depth.add_argument("--quick", action="store_true", help="The tests and a rough time.")
        depth.add_argument("--tests-only", action="store_true", help="The tests, and no time.")
        parser.add_argument("--profile", action="store_true", help="List one call's launches.")
        parser.add_argument("--report", type=Path, metavar="FILE", help="For Nsight's report.")
        parser.add_argument("--api", metavar="URL", help="Ask this server where it would rank.")
        parser.add_argument(
            "--baseline", metavar="DIR-or-GIT-REF", help="Compare it with this earlier kernel."
        )
        parser.add_argument("--max-regression", metavar="PERCENT", help="Default: 3%%.")
        parser.add_argument("--markdown", type=Path, metavar="FILE", help="Write the comparison.")
        parser.add_argument("--junit", type=Path, metavar="FILE", help="The same, as JUnit XML.")

    def handle(self, *args: Any, **options: Any) -> None:
        labels = {app.label for app in apps.get_app_configs()}
        labels -= {name for name in args if Path(name, MANIFEST_NAME).exists()}
        if options["op"] is None and labels.issuperset(args):
            DjangoCheck.handle(self, *args, **options)
        else:
            super().handle(**options, paths=[Path(path) for path in args])

    def run(self, options: Json) -> None:
        if len(options["paths"]) != 1:
            raise InputError("Use `check DIR` or `check CHECKOUT --op NAME`.")
        path, name = options["paths"][0], options["op"]
        is_plain_check = name is None and options["baseline"] is None
        if not is_plain_check and any(options[flag] for flag in ("quick", "tests_only", "profile")):
            raise InputError("--baseline and --op take no --quick, --tests-only or --profile.")
        if options["report"] and not options["profile"]:
            raise InputError("--report goes with --profile.")
        if name is None and options["baseline"] is not None:
            self._compare(path, options)
        elif any(options[flag] for flag in ("max_regression", "markdown", "junit")):
            raise InputError("--max-regression, --markdown and --junit go with --baseline.")
        elif name is None:
            self._check(path, options)
        else:
            document = check_operator(path, name)
            self.report(document, list(operator_lines(document)))
            if document["missingSteps"]:
                self.fail(f"{name} lacks {plural(document['missingSteps'], 'step')}.")

    def _check(self, path: Path, options: Json) -> None:
        depth: Depth = "tests-only" if options["tests_only"] else "full"
        check_options = CheckOptions(
            device_kind=options["device"],
            mode=options["mode"],
            cases=options["case"] or [],
            api_url=options["api"],
            depth="quick" if options["quick"] else depth,
            wants_profile=options["profile"],
            report_path=options["report"],
            pass_name=options["pass"],
        )
        found = check_folder(path, check_options, self.progress)
        self.report(found.document, found.lines)
        if found.failure:
            self.fail(found.failure)

    def _compare(self, path: Path, options: Json) -> None:
        limit = options["max_regression"]
        comparison = gate.compare_folder(
            path,
            options["baseline"],
            gate.DEFAULT_LIMIT_PCT if limit is None else gate.parse_limit_pct(limit),
            device_kind=options["device"],
            mode=options["mode"],
            cases=options["case"],
            api_url=options["api"],
            on_step=self.progress,
            pass_name=options["pass"],
        )
        self.report(comparison, gate_report.terminal_lines(comparison))
        for file, text in (
            (options["markdown"], gate_report.markdown(comparison)),
            (options["junit"], gate_report.junit(comparison, path.resolve().name)),
        ):
            if file:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text, encoding="utf-8")
        if not comparison["passed"]:
            self.fail(gate_report.summary(comparison))
