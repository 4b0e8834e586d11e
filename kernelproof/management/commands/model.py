"""Finds the best kernel for each operation of a model or a trace, and what it gains."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import cast

from django.core.management.base import CommandParser

from api.model_plans.schema import ModelPlan, PlannedOperation, TracePlan
from authoring import bench_remote
from authoring.model_report import plan_lines
from authoring.plan_text import listed
from authoring.trace_report import trace_lines
from catalog.hardware import card_key
from contests.contract import BASELINE_LIBRARY
from evidence.measuring.measure_jobs import make_runner
from kernelproof.client.api import DEFAULT_URL, TOKEN_VARIABLE, Api, Refusal
from kernelproof.client.errors import KernelproofError
from kernelproof.local_catalog import local_api, measure_cases
from kernelproof.management import base
from mirror.contracts import load_contracts
from planning.config_files import read_model_config
from planning.configs import family_of
from planning.dispatch import package
from planning.dispatch.vendoring import vendor_model
from planning.picking import is_cpu
from planning.plans import bench_command
from planning.shipped import SHIPPED_MODELS, shipped_model
from planning.steps import CACHE_FORMATS, PHASES
from planning.traces.events import is_trace
from planning.traces.request import trace_request
from planning.traces.timing import read_trace
from runner.dtypes import CASE_DTYPES
from runner.errors import InputError
from runner.spec import MODES, Json, Mode

Plan = ModelPlan | TracePlan
# A trace has all of these in its shapes.
STEP_OPTIONS = ("phase", "batch", "context", "tp", "ep", "cache", "page_size")


class Command(base.Command):
    group = base.Group.FIND
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        names = ", ".join(one.slug for one in SHIPPED_MODELS)
        add = parser.add_argument
        add(
            "config",
            metavar="CONFIG-or-TRACE",
            help=f"A config.json, its folder, a Hub id, one of {names}, "
            "or a trace of torch.profiler with shapes.",
        )
        add(
            "--gpu",
            metavar="NAME",
            help="Such as H100. Default: the traced or the most measured one.",
        )
        add("--phase", choices=PHASES, help="Default: decode.")
        add("--batch", type=int, metavar="N", help="Sequences in a step. Default: 1.")
        add(
            "--context",
            type=int,
            metavar="N",
            help="Tokens in each sequence. Default: 2048 for decode, and 8192 for prefill.",
        )
        add(
            "--tp",
            type=int,
            metavar="N",
            help="GPUs that share each tensor. Default: 1, or a shipped model's usual number.",
        )
        add("--ep", type=int, metavar="N", help="GPUs that divide the experts. Default: 1.")
        add("--cache", choices=CACHE_FORMATS, help="The cache's format. Default: the config's.")
        add("--page-size", type=int, metavar="N", help="Tokens in a cache's page. Default: 16.")
        add("--dtype", choices=CASE_DTYPES, help="Default: the config's, or else bf16.")
        add("--mode", choices=MODES, help="How you call kernels. Default: graph, where measured.")
        add(
            "--measure",
            action="store_true",
            help="Measure the gaps and the estimates: on this machine, or on a server's workers "
            f"if --api is given or {TOKEN_VARIABLE} is set.",
        )
        add("--vendor", type=Path, metavar="DIR", help="Write a package that calls the winners.")
        base.add_library_argument(parser, "--vendor")
        catalog = parser.add_mutually_exclusive_group()
        catalog.add_argument(
            "--api", metavar="URL", help=f"The server to ask. Default: {DEFAULT_URL}."
        )
        catalog.add_argument(
            "--local", action="store_true", help="Use this machine's catalog, and no server."
        )

    def run(self, options: Json) -> None:
        is_traced = is_trace(Path(options["config"]))
        request = self._trace_request(options) if is_traced else _model_request(options)
        request |= {"hardware": options["gpu"], "mode": options["mode"]}
        request["withShapes"] = True if options["vendor"] else None
        request["withLibraries"] = options["library"] or None
        request = {key: value for key, value in request.items() if value is not None}
        has_workers = options["api"] or os.environ.get(TOKEN_VARIABLE)
        is_local = options["local"] or (options["measure"] and not has_workers)
        absent: list[str] = []
        with self._open_local() if is_local else Api(options["api"] or DEFAULT_URL) as api:
            try:
                plan = _ask(api, request)
            except KernelproofError as error:
                if isinstance(error, Refusal) or options["api"]:
                    raise
                raise InputError(f"{error}\n--local needs no server.") from None
            if options["measure"] and is_local:
                plan, absent = self._measure_here(api, request)
            elif options["measure"]:
                plan = self._measure_on_workers(api, request, plan)
            folder = options["vendor"]
            written = vendor_model(api, plan, folder, options["library"]) if folder else None
        if is_local:
            _drop_server_from_commands(plan)
        lines = (
            trace_lines(cast(TracePlan, plan)) if is_traced else plan_lines(cast(ModelPlan, plan))
        )
        lines += listed("Not measured here:", absent)
        if written:
            del plan["shapes"]
            self.report({**plan, "package": written}, [*lines, "", *package.report_lines(written)])
        else:
            self.report(plan, lines)

    def _trace_request(self, options: Json) -> Json:
        if given := next((key for key in STEP_OPTIONS if options[key] is not None), None):
            raise InputError(f"--{given.replace('_', '-')} is for a config. A trace has its sizes.")
        self.progress.show("Reading the trace")
        return trace_request(read_trace(Path(options["config"])), options["dtype"])

    def _open_local(self) -> Api:
        self.progress.show("Opening this machine's catalog")
        api = local_api(DEFAULT_URL)
        load_contracts()
        return api

    def _measure_here(self, api: Api, request: Json) -> tuple[Plan, list[str]]:
        """Return the plan for this machine's device, and why some adapters could not run."""
        asked = request.get("hardware", "")
        kind = "cpu" if is_cpu(asked or request.get("device", "")) else "cuda"
        self.progress.show("Starting PyTorch")
        with closing(make_runner()) as runners:
            machine = runners.for_library(BASELINE_LIBRARY).machine
            if (device := machine.first_device(kind)) is None:
                raise InputError(
                    f"PyTorch finds no NVIDIA GPU here ({str(machine.gpu_fault).rstrip('.')}). "
                    "`--gpu cpu` measures on the CPU, and --api on a server's workers."
                )
            if kind == "cuda" and asked and card_key(asked) != card_key(device["name"]):
                raise InputError(
                    f"This machine has {device['name']}, and not {asked}. Leave --gpu out, "
                    "or give --api to measure on a server's workers."
                )
            plan = _ask(api, request := request | {"hardware": device["name"]})
            mode, gaps = cast(Mode, plan["mode"]), _measurable_gaps(plan["operations"])
            absent = measure_cases(runners, device, mode, gaps, self.progress)
        return _ask(api, request | {"mode": mode}), absent

    def _measure_on_workers(self, api: Api, request: Json, plan: Plan) -> Plan:
        kind, gpu = ("cpu", "") if is_cpu(plan["gpu"]) else ("cuda", plan["gpu"])
        modes, gaps = [cast(Mode, plan["mode"])], _measurable_gaps(plan["operations"])
        queued = [bench_remote.ask(api, *gap, modes, kind, gpu) for gap in gaps.items()]
        for bench in queued:
            bench_remote.follow(api, bench, self.progress)
        return _ask(api, request | {"mode": plan["mode"]})


def _model_request(options: Json) -> Json:
    config = read_model_config(options["config"])
    # The server parses it. A model that none would know is refused without asking one.
    family_of(config)
    given = {key: options[key] for key in ("phase", "batch", "context", "dtype", "ep", "cache")}
    shipped = None if Path(options["config"]).exists() else shipped_model(options["config"])
    tp = shipped.tp if shipped and options["tp"] is None else options["tp"]
    return given | {"config": config, "tp": tp, "pageSize": options["page_size"]}


def _ask(api: Api, request: Json) -> Plan:
    if "config" in request:
        return api.post_json(ModelPlan, request, "resolve", "model")
    return api.post_json(TracePlan, request, "resolve", "trace")


def _measurable_gaps(rows: Sequence[PlannedOperation]) -> dict[str, list[Json]]:
    gaps: dict[str, list[Json]] = defaultdict(list)
    for row in rows:
        if row["contract"] and row["gap"] and row["gap"]["command"]:
            gaps[row["contract"]].append(row["case"])
    return gaps


def _drop_server_from_commands(plan: Plan) -> None:
    for row in plan["operations"]:
        if row["contract"] and (gap := row["gap"]) and gap["command"]:
            gap["command"] = bench_command(row["contract"], row["case"], plan["gpu"], plan["mode"])
