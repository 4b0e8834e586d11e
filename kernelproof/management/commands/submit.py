"""Sends a kernel's folder to a server, and waits for its verdicts and ranks."""

import os
import time
from pathlib import Path

from django.core.management.base import CommandParser

from authoring.submitting import (
    Progress,
    change_lines,
    job_line,
    request_body,
    time_changes,
)
from contests.files.documents import convert, read_json
from kernelproof.client.api import TOKEN_VARIABLE, Api
from kernelproof.management import base
from mirror.readers.kernel_folder import read_folder
from runner.errors import InputError
from runner.result import Result
from runner.spec import Json

POLL_INTERVAL_S = 1


class Command(base.Command):
    group = base.Group.WRITE
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", type=Path, metavar="DIR")
        base.add_api_argument(parser)
        parser.add_argument("--token", help=f"Default: {TOKEN_VARIABLE}, which others cannot see.")
        parser.add_argument("--device", choices=["cuda", "cpu"], help="Default: each capable GPU.")
        parser.add_argument("--result", type=Path, metavar="FILE", help="Also upload this result.")
        parser.add_argument("--no-wait", action="store_true", help="Stop once it is queued.")

    def run(self, options: Json) -> None:
        body = request_body(read_folder(options["folder"]), options["device"])
        # Before anything is sent, so that a wrong file leaves nothing half done.
        result = (path := options["result"]) and convert(read_json(path), Result, str(path))
        if not (token := options["token"] or os.environ.get(TOKEN_VARIABLE)):
            raise InputError(f"Set {TOKEN_VARIABLE}. The page /account makes one.")
        with Api(options["api"], token) as api:
            answer = api.post_json(Json, body, "submissions")
            progress = convert(answer, Progress, api.public_url)
            slug = progress.implementation["slug"]
            lines = _introduction(progress, is_new=bool(answer.get("created")))
            if answer.get("corrected"):
                lines.append("It took the name, description and language that you sent.")
            self.progress.show(f"The server has it as {slug}.")
            if result:
                run = api.post_json(Json, {"implementation": slug, "result": result}, "results")
                answer["uploadedRunId"] = run["run"]["id"]
                lines.append(f"Its result file is the {run['evidence']} run {run['run']['id']}.")
            while progress.state in ("queued", "running") and not options["no_wait"]:
                self.progress("; ".join(map(job_line, progress.jobs)))
                time.sleep(POLL_INTERVAL_S)
                answer |= api.get_json(Json, "submissions", progress.id)
                progress = convert(answer, Progress, api.public_url)
            changes = time_changes(api, progress) if progress.state == "done" else []
        site_url = api.public_url.removesuffix("/api/v1")
        grids = {job["cases"]["gridPath"]: None for job in progress.jobs if job.get("cases")}
        pages = [site_url + path for path in (*grids, f"/submissions/{slug}")]
        lines += [*map(job_line, progress.jobs), *change_lines(changes), *pages]
        self.report({**answer, "timeChanges": changes}, lines)
        # A job that was asked for again stands for the one before it.
        for job in {(job["device"], job["model"]): job for job in progress.jobs}.values():
            if job["state"] == "failed" or (job["run"] and job["run"]["status"] != "passed"):
                self.fail(job_line(job))


def _introduction(progress: Progress, *, is_new: bool) -> list[str]:
    after = f", after {progress.previous['slug']}" if progress.previous else ""
    lines = [
        f"{'Stored' if is_new else 'Already here'} as {progress.implementation['slug']}{after}."
    ]
    if not progress.source_available:
        lines.append("Its source is not served: its licence does not allow that, or is unclear.")
    return lines
