"""Measures the libraries that implement a contract, and your own kernels, head to head."""

import json
import re
import time
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

from django.core.management.base import CommandParser

from authoring import bench_remote, bench_report
from authoring.edge_report import edge_lines, failure_among
from contests.bench import Entrant, modes_on
from contests.case_text import read_case
from contests.contract import BASELINE_LIBRARY, NAME_PATTERN
from contests.files.documents import read_bytes
from contests.folders import ContractFolder, find_folders, shipped_folder, shipped_names
from contests.runners import Control
from contests.sweep import Contest, Sweep
from evidence.measuring.measure_jobs import local_device, make_runner
from kernelproof.client.api import TOKEN_VARIABLE, Api
from kernelproof.management import base
from mirror.readers.kernel_folder import read_folder
from runner.errors import InputError
from runner.options import DECLARATION
from runner.result import blames_kernel
from runner.spec import MODES, Entry, Json, Kernel

EVERY_CONTRACT = "all"
LOCAL_OPTIONS = ("kernel", "save", "remeasure", "library", "edge_cases_only")


class Command(base.Command):
    group = base.Group.MEASURE
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        names = ", ".join(shipped_names())
        parser.add_argument(
            "contracts", nargs="+", metavar="CONTRACT", help=f"{names}, all, or a folder's path."
        )
        parser.add_argument(
            "--case",
            action="append",
            default=[],
            help="Such as tokens=8,hidden=2048,dtype=bf16. Default: the contract's own cases.",
        )
        parser.add_argument(
            "--kernel",
            action="append",
            default=[],
            type=Path,
            metavar="FILE",
            help="A Python file of yours that defines `run`, or a kernel's folder.",
        )
        parser.add_argument(
            "--library", action="append", default=[], metavar="NAME", help="Only its adapters."
        )
        parser.add_argument(
            "--edge-cases-only", action="store_true", help="Try the edge cases, and time nothing."
        )
        base.add_pass_argument(parser)
        parser.add_argument(
            "--mode",
            action="append",
            choices=MODES,
            help="Default: all that the device has, or for training `device`.",
        )
        parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
        parser.add_argument(
            "--save",
            type=Path,
            metavar="DIR",
            help="Add the results to DIR/CONTRACT/results/, and measure only what it lacks.",
        )
        parser.add_argument(
            "--remeasure",
            action="store_true",
            help="Measure everything again, even if it is saved.",
        )
        parser.add_argument(
            "--api",
            metavar="URL",
            help=f"Have this server's workers measure, and store the runs. Set {TOKEN_VARIABLE}.",
        )
        parser.add_argument(
            "--gpu", default="", metavar="NAME", help="With --api, the workers' GPU, such as H100."
        )

    def run(self, options: Json) -> None:
        names, pass_name = options["contracts"], options["pass"]
        if names == [EVERY_CONTRACT]:
            names = [n for n in shipped_names() if pass_name in shipped_folder(n).contract.passes]
        if options["api"]:
            self._run_on_workers(names, options)
            return
        if options["gpu"]:
            raise InputError("--gpu chooses among a server's workers, so it needs --api.")
        whole = [one for name in dict.fromkeys(names) for one in find_folders(name, pass_name)]
        folders = [one.in_pass(pass_name) for one in whole]
        _require_one_contract(len(folders), options)
        cases = [one.contract.cases(map(read_case, options["case"])) for one in folders]
        own = _own_kernels(options["kernel"])
        for entrant in own:
            _require_a_case(entrant, folders[0], cases[0])
        modes = modes_on(options["device"], options["mode"], pass_name)
        if not own and not any(one.entrants for one in folders):
            raise InputError("There is no adapter to measure. Add one, or give --kernel FILE.")
        entrants = [[*each, *own] for each in _of_libraries(folders, options["library"])]
        start, rows, edges, controls = time.monotonic(), [], [], []
        self.progress.show("Starting PyTorch")
        is_default = not (options["case"] or options["mode"])
        modes = [] if options["edge_cases_only"] else modes
        with closing(make_runner()) as runners:
            device = local_device(runners.for_library(BASELINE_LIBRARY), options["device"])
            # For each contract, its part in each environment.
            contests = [
                {
                    runner: Contest(read, plan, is_default)
                    for runner, plan in runners.plan(one.problem, asked, each, device).items()
                }
                for read, one, asked, each in zip(whole, folders, cases, entrants, strict=True)
            ]
            for runner in dict.fromkeys(chain(*contests)):
                sweep = Sweep(
                    runner, device, modes, options["save"], options["remeasure"], self.progress
                )
                sweep.run([parts[runner] for parts in contests if runner in parts])
        for parts in contests:
            own_rows, own_edges = bench_report.contest_rows([*parts.values()], modes)
            rows += own_rows
            edges += own_edges
            usual = [one for part in parts.values() for one in (*part.saved, *part.measured)]
            for runner, part in parts.items():
                controls += runners.controls(runner, part.controls, usual)
        input_dtypes = {one.contract.name: one.contract.input_dtypes for one in folders}
        usual_options = {one.contract.name: one.contract.options for one in folders}
        self._report_rows(device["name"], start, rows, edges, input_dtypes, usual_options, controls)

    def _run_on_workers(self, names: list[str], options: Json) -> None:
        if any(options[key] for key in LOCAL_OPTIONS):
            raise InputError(
                "--kernel, --save, --remeasure, --library and --edge-cases-only are local. "
                "`submit` sends a kernel to a server."
            )
        if folder := next((name for name in names if not re.fullmatch(NAME_PATTERN, name)), None):
            raise InputError(
                f"A server's workers cannot read {folder}. Load it there with `import contracts`, "
                "and give the contract's name."
            )
        _require_one_contract(len({*names}), options)
        start, pass_name, modes = time.monotonic(), options["pass"], options["mode"] or []
        cases, device = [*map(read_case, options["case"])], (options["device"], options["gpu"])
        with Api(options["api"]) as api:
            queued = [
                bench_remote.ask(api, n, cases, modes, *device, pass_name)
                for n in dict.fromkeys(names)
            ]
            done = [bench_remote.follow(api, one, self.progress) for one in queued]
        devices = dict.fromkeys(one["hardware"] for one in done if one["hardware"])
        rows = [row for one in done for row in bench_remote.bench_rows(one)]
        input_dtypes = {name: each for one in done for name, each in one["inputDtypes"].items()}
        edges = [row for one in done for row in bench_remote.bench_edge_rows(one)]
        controls = [control for one in done for control in one["controls"]]
        device_name = ", ".join(devices) or "no device"
        usual_options = {name: each for one in done for name, each in one["options"].items()}
        self._report_rows(device_name, start, rows, edges, input_dtypes, usual_options, controls)

    def _report_rows(
        self,
        device_name: str,
        start: float,
        rows: list[Json],
        edges: list[Json],
        input_dtypes: dict[str, list[str]],
        usual_options: dict[str, Json],
        controls: list[Control],
    ) -> None:
        wall_s = round(time.monotonic() - start, 1)
        table = bench_report.table_lines(rows, input_dtypes, usual_options)
        title = f"Measured on {device_name}, in {wall_s} s"
        if saved_count := sum(row["isFromSaved"] for row in rows):
            title += f". Saved results gave {saved_count} of the rows; --remeasure measures all."
        self.report(
            {"device": device_name, "wallSeconds": wall_s, "results": rows, "edgeCases": edges}
            | {"controls": controls},
            [
                title,
                *table,
                *bench_report.control_lines(controls),
                *edge_lines(edges, usual_options),
            ],
        )
        own = [row for row in rows if row["library"] is None]
        measured = {row["kernel"] for row in own if row["status"] == "passed"}
        for row in own:
            if blames_kernel(row["status"]) or row["kernel"] not in measured:
                self.fail(f"{row['kernel']}: {row['status']}: {row['reason']}")
        own_edges = [row for row in edges if row["library"] is None]
        if failure := failure_among(own_edges):
            self.fail(f"{failure['status']}: {failure['reason']}")
        works = measured | {row["kernel"] for row in own_edges if row["outcome"] == "right"}
        for row in own_edges:
            if row["kernel"] not in works:
                self.fail(f"{row['kernel']} is right on no edge case: {row['reason']}")


def _require_a_case(entrant: Entrant, folder: ContractFolder, cases: list[Json]) -> None:
    if not any(map(replace(entrant, problem=folder.problem).rival.supports, cases)):
        names = [name for name, usual in folder.contract.options.items() if cases[0][name] != usual]
        raise InputError(
            f"{entrant.name} takes none of these cases, since they set options. "
            f"If it handles them, add the line {DECLARATION} = {json.dumps(names)}."
        )


def _of_libraries(folders: list[ContractFolder], names: list[str]) -> list[list[Entrant]]:
    known = dict.fromkeys(str(one.library) for folder in folders for one in folder.entrants)
    if unknown := {*names} - known.keys():
        raise InputError(f"No adapter here is of {min(unknown)}. There are: {', '.join(known)}.")
    return [[one for one in f.entrants if not names or one.library in names] for f in folders]


def _require_one_contract(count: int, options: Json) -> None:
    if count > 1 and (options["case"] or options["kernel"]):
        raise InputError("--case and --kernel belong to one contract. Name only that one.")


def _own_kernels(paths: list[Path]) -> list[Entrant]:
    """Each goes by its file's name, or by its whole path where two have the same name."""
    names = [path.name for path in paths]
    return [
        Entrant(
            path.name if names.count(path.name) == 1 else str(path),
            read_folder(path).kernel
            if path.is_dir()
            else Kernel({path.name: read_bytes(path)}, Entry(path.name, "run")),
        )
        for path in dict.fromkeys(paths)
    ]
