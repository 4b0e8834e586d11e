"""Gives every command `--json`, a progress line, and failure as one message."""

import json
import os
import sys
import time
from enum import Enum
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from jobs.models import Job
from jobs.outages import DATABASE_ERRORS
from jobs.queues import describe
from kernelproof.client.api import DEFAULT_URL
from kernelproof.client.errors import KernelproofError
from kernelproof.home import prepare_home, wait_for_postgresql
from runner.device_use import CountedStep
from runner.errors import InputError
from runner.spec import PASSES, Json, Pass
from runner.zygote_handle import RunnerError

POLL_INTERVAL_S = 0.2
BAR_COLUMNS = 20


class Group(Enum):
    """These are the headings of `kernelproof --help`, in order."""

    FIND = "Find and use kernels"
    WRITE = "Write and debug kernels"
    MEASURE = "Measure"
    CATALOG = "Keep the catalog"
    OPERATE = "Run a server"


class ProgressLine:
    """Rewrites one line on a terminal, and writes a line every few seconds to a log."""

    def __init__(self, *, has_bar: bool = False) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._has_bar = has_bar and self._is_terminal
        self._stages_began_at: dict[str, float] = {}
        self._interval_s = 0.1 if self._is_terminal else 2
        self._shown_at = time.monotonic()
        self._shown = ""

    def __call__(self, step: str) -> None:
        if self._has_bar and isinstance(step, CountedStep):
            step = self._with_bar(step)
        if step != self._shown and time.monotonic() - self._shown_at >= self._interval_s:
            self.show(step)

    def _with_bar(self, step: CountedStep) -> str:
        """Lead with a bar and the time left in the step's stage, and fit the terminal."""
        now, share = time.monotonic(), step.share_done
        elapsed_s = now - self._stages_began_at.setdefault(step.stage, now)
        left = ""
        if share and elapsed_s:
            minutes, seconds = divmod(round(elapsed_s * (1 - share) / share), 60)
            left = f", {minutes}:{seconds:02} left"
        bar = f"[{'#' * int(share * BAR_COLUMNS):.<{BAR_COLUMNS}}] {share:.0%}{left}  {step}"
        return bar[: (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1]

    def show(self, step: str) -> None:
        self._shown, self._shown_at = step, time.monotonic()
        sys.stderr.write(
            f"\r\033[K{printable(step)}" if self._is_terminal else f"{printable(step)}\n"
        )
        sys.stderr.flush()

    def clear(self) -> None:
        if self._is_terminal and self._shown:
            sys.stderr.write("\r\033[K")
            self._shown = ""


class Command(BaseCommand):
    """A subclass sets `group` and defines `run`. Its module's docstring is its help."""

    group: Group
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--no-color", "--force-color")
    }
    has_report = True
    prepares_home = True
    # A service may be started beside its database. Other commands fail at once without one.
    waits_for_database = False

    def __init_subclass__(cls) -> None:
        cls.help = sys.modules[cls.__module__].__doc__ or ""

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        if self.has_report:
            parser.add_argument("--json", action="store_true", help="Print the report as JSON.")
        return parser

    def run(self, options: Json) -> None:
        raise NotImplementedError

    def handle(self, *args: str, **options: Any) -> None:
        self._as_json = options.get("json", False)
        self.progress = ProgressLine(has_bar=not self._as_json)
        try:
            if self.waits_for_database:
                wait_for_postgresql()
            if self.prepares_home:
                prepare_home()
            self.run(options)
        except (InputError, KernelproofError, RunnerError, OSError, *DATABASE_ERRORS) as error:
            if options["traceback"]:
                raise
            if isinstance(error, DATABASE_ERRORS):
                self.fail(f"The database failed: {' '.join(str(error).split())}")
            self.fail(str(error))

    def report(self, document: Any, lines: list[str]) -> None:
        self.progress.clear()
        self.stdout.write(json.dumps(document) if self._as_json else printable("\n".join(lines)))

    def fail(self, message: str) -> None:
        self.progress.clear()
        self.stderr.write(f"Error: {printable(message)}")
        sys.exit(1)

    def report_queued(self, job: Job) -> None:
        document = {"jobId": str(job.id), "state": job.state, "detail": describe(job)}
        self.report(document, [f"Queued as job {job.id}.", document["detail"]])

    def wait_for(self, job: Job) -> Json:
        """Returns the job's outcome once it ends. Interrupting the wait leaves the job as it is."""
        self.progress.show(describe(job))
        while not job.is_finished:
            time.sleep(POLL_INTERVAL_S)
            job.refresh_from_db()
            self.progress(describe(job))
        if job.state == Job.State.FAILED:
            raise InputError(job.error)
        return dict(job.outcome or {})


def add_library_argument(parser: CommandParser, flag: str) -> None:
    parser.add_argument(
        "--library",
        action="append",
        default=[],
        metavar="NAME",
        help=f"With {flag}: take this library, whatever it saves or pins. It may be repeated.",
    )


def add_api_argument(parser: CommandParser) -> None:
    text = "The server to ask. Default: %(default)s."
    parser.add_argument("--api", default=DEFAULT_URL, metavar="URL", help=text)


def add_pass_argument(parser: CommandParser, default: Pass | None = "forward") -> None:
    about = "For a contract. `training` is forward and backward together."
    parser.add_argument("--pass", choices=PASSES, default=default, help=about)


def add_case_argument(parser: CommandParser) -> None:
    text = "Time only this case. May be repeated."
    parser.add_argument("--case", action="append", metavar="NAME=VALUE,…", help=text)


def printable(text: str) -> str:
    """Replaces control characters, so that a stranger's text cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "\ufffd" for c in text)
