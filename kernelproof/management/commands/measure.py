"""Queues a catalogued kernel for measuring, or measures a local file."""

from contextlib import closing
from pathlib import Path
from typing import cast

from django.core.management.base import CommandParser

from api.benches.dossier import bench_dossier
from api.runs.dossier import find_run, run_dossier
from api.runs.schema import RunDossier
from authoring.bench_remote import bench_edge_rows, bench_rows
from authoring.bench_report import table_lines
from authoring.cases import cases_for, in_pass
from authoring.checking import judge_for_contract
from authoring.edge_report import edge_lines
from authoring.reports import failure_message, result_lines
from catalog.models import Implementation
from contests.bench import Entrant
from contests.folders import SHIPPED_DIR, read_folder, shipped_names
from evidence.measuring import bench_jobs, measure_jobs
from evidence.units import format_duration
from jobs.models import Job
from kernelproof.home import prepare_home
from kernelproof.management import base
from mirror.readers.kernel_folder import read_local
from runner.errors import InputError
from runner.result import Result
from runner.shell import shell_command
from runner.spec import MODES, Json, Mode


class Command(base.Command):
    group = base.Group.MEASURE
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("target", metavar="SLUG-or-FILE")
        parser.add_argument(
            "--problem",
            type=Path,
            metavar="PATH",
            help="Measure a local file on this folder, file or contract.",
        )
        base.add_case_argument(parser)
        base.add_pass_argument(parser, default=None)
        parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
        parser.add_argument(
            "--gpu", metavar="MODEL", help="The GPU to run on, or wait for. Default: any."
        )
        parser.add_argument(
            "--mode", choices=MODES, help="Default: device, and for a contract's kernel all."
        )
        parser.add_argument("--wait", action="store_true", help="Follow the job to its verdict.")

    def run(self, options: Json) -> None:
        if options["problem"] is not None:
            if options["gpu"]:
                raise InputError("--gpu chooses a worker. Here, set CUDA_VISIBLE_DEVICES.")
            result = self._measure_file(options)
        elif options["case"]:
            raise InputError("--case goes with --problem. `bench` measures a contract's case.")
        else:
            prepare_home()
            kernel, device_kind = _find(options["target"]), options["device"]
            wanted = measure_jobs.needs_for_gpu(options["gpu"], device_kind)
            job = measure_jobs.request_measurement(
                kernel, device_kind, wanted, mode=options["mode"], pass_name=options["pass"]
            )
            if not options["wait"]:
                self.report_queued(job)
                return
            outcome = self.wait_for(job)
            if job.kind == bench_jobs.JOB_KIND:
                self._report_bench(job)
                return
            dossier = run_dossier(find_run(outcome["runId"]))
            assert dossier["result"] is not None
            result = dossier["result"]
            stored = {
                "runId": dossier["run"]["id"],
                "inconclusive": dossier["run"]["inconclusive"],
                **{key: dossier[key] for key in ("evidence", "cohort", "confirmations")},
            }
            self.report({**result, **stored}, result_lines(result) + _stored_lines(dossier))
        if result["status"] != "passed":
            self.fail(failure_message(result))

    def _measure_file(self, options: Json) -> Result:
        path, place, device_kind = Path(options["target"]), options["problem"], options["device"]
        if str(place) in shipped_names() and not place.exists():
            place = SHIPPED_DIR / place
        kernel, whole = read_local(path, place)
        whole = in_pass(whole, options["pass"] or "forward", place)
        problem = cases_for(kernel, whole, options["case"], place, device_kind)
        mode: Mode = options["mode"] or "device"
        command = shell_command(
            "kernelproof measure",
            path.absolute(),
            problem=place.absolute(),
            case=options["case"],
            **measure_jobs.run_options(device_kind, mode, problem.pass_name),
        )
        self.progress.show("Starting PyTorch")
        with closing(measure_jobs.make_runner()) as runner:
            device = measure_jobs.local_device(runner, device_kind)
            result = runner.measure(
                kernel, problem, device, self.progress, command=command, mode=mode
            )
            if problem.format != "contract":
                self.report(result, result_lines(result))
                return result
            adapters = read_folder(place).in_pass(problem.pass_name).entrants
            entrant = Entrant(path.name, kernel)
            found = judge_for_contract(
                result, entrant, whole, adapters, None, runner, self.progress
            )
        self.report(found.document, found.lines)
        return cast(Result, found.document)

    def _report_bench(self, job: Job) -> None:
        """A contract's kernel has a verdict for each case and mode. Any failure stands for all."""
        bench = bench_dossier(job)
        rows, edges = bench_rows(bench), bench_edge_rows(bench)
        own = (row for row in rows if row["kernel"] in bench["kernels"])
        failed = next((row for row in own if row["status"] not in bench_jobs.RIGHT_STATUSES), None)
        verdict = {key: failed[key] for key in ("status", "reason")} if failed else {}
        query = "?pass=training" * (bench["pass"] == "training")
        document = {"status": "passed", "reason": None, **verdict, "device": bench["hardware"]}
        self.report(
            {**document, "jobId": bench["id"], "results": rows, "edgeCases": edges},
            [
                *table_lines(rows, bench["inputDtypes"], bench["options"]),
                *edge_lines(edges, bench["options"]),
                "",
                *(f"See /contracts/{name}{query}." for name in bench["contracts"]),
            ],
        )
        if failed:
            self.fail(f"{failed['kernel']}: {failed['status']}: {failed['reason']}")


def _find(reference: str) -> Implementation:
    implementation = Implementation.objects.named(reference).first()
    if implementation is None:
        hint = " To measure a file, add --problem DIR." if Path(reference).is_file() else ""
        raise InputError(f"No implementation is known as {reference!r}.{hint}")
    return implementation


def _stored_lines(dossier: RunDossier) -> list[str]:
    cohort = dossier["cohort"]
    place = f", #{cohort['rank']} of {cohort['size']} in its cohort" if cohort["rank"] else ""
    return [
        f"Stored as {dossier['evidence']} run /runs/{dossier['run']['id']}{place}.",
        *(
            f"Not rankable: {doubt['reason']}"
            for doubt in dossier["doubts"]
            if doubt["code"].startswith("failed_")
        ),
        *(
            f"Against the reported {format_duration(found['reportedNs'])}: "
            f"{found['outcome'].replace('_', ' ')}."
            for found in dossier["confirmations"]
        ),
    ]
