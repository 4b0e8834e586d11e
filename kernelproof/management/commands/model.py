"""Finds the best kernel for each operation of a model, and what its step gains."""

from collections import defaultdict
from pathlib import Path
from typing import cast

from django.core.management.base import CommandParser

from api.model_plans.schema import ModelPlan
from authoring import bench_remote
from authoring.model_report import plan_lines
from kernelproof.client.api import TOKEN_VARIABLE, Api
from kernelproof.management import base
from planning.config_files import read_model_config
from planning.configs import family_of
from planning.dispatch import package
from planning.dispatch.fetching import fetch_table
from planning.picking import is_cpu
from planning.shipped import SHIPPED_MODELS, shipped_model
from planning.steps import CACHE_FORMATS, PHASES
from runner.dtypes import CASE_DTYPES
from runner.errors import InputError
from runner.spec import MODES, Json, Mode


class Command(base.Command):
    group = base.Group.FIND
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        names = ", ".join(one.slug for one in SHIPPED_MODELS)
        add = parser.add_argument
        add(
            "config",
            metavar="CONFIG",
            help=f"A config.json, its folder, a Hub id, or one of {names}.",
        )
        add("--gpu", metavar="NAME", help="Such as H100. Default: the most measured GPU.")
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
            help=f"Have the server's workers fill the gaps. Set {TOKEN_VARIABLE}.",
        )
        add("--vendor", type=Path, metavar="DIR", help="Write a package that calls the winners.")
        base.add_api_argument(parser)

    def run(self, options: Json) -> None:
        config = read_model_config(options["config"])
        # The server parses it. A model that none would know is refused without asking one.
        family_of(config)
        given = {key: options[key] for key in ("phase", "batch", "context", "dtype", "mode")}
        shipped = None if Path(options["config"]).exists() else shipped_model(options["config"])
        tp = shipped.tp if shipped and options["tp"] is None else options["tp"]
        given |= {"tp": tp, "ep": options["ep"], "cache": options["cache"]}
        given |= {"config": config, "hardware": options["gpu"], "pageSize": options["page_size"]}
        given["withShapes"] = True if options["vendor"] else None
        request = {key: value for key, value in given.items() if value is not None}
        with Api(options["api"]) as api:
            plan = api.post_json(ModelPlan, request, "resolve", "model")
            if options["measure"]:
                self._fill_gaps(api, plan)
                plan = api.post_json(
                    ModelPlan, request | {"mode": plan["mode"]}, "resolve", "model"
                )
            if not options["vendor"]:
                self.report(plan, plan_lines(plan))
                return
            written = _vendor(api, plan, options["vendor"])
        lines = [*plan_lines(plan), "", *package.report_lines(written)]
        self.report({**plan, "package": written}, lines)

    def _fill_gaps(self, api: Api, plan: ModelPlan) -> None:
        gaps = defaultdict(list)
        for row in plan["operations"]:
            if row["contract"] and row["gap"] and row["gap"]["command"]:
                gaps[row["contract"]].append(row["case"])
        kind, gpu = ("cpu", "") if is_cpu(plan["gpu"]) else ("cuda", plan["gpu"])
        modes = [cast(Mode, plan["mode"])]
        queued = [bench_remote.ask(api, *gap, modes, kind, gpu) for gap in gaps.items()]
        for bench in queued:
            bench_remote.follow(api, bench, self.progress)


def _vendor(api: Api, plan: ModelPlan, folder: Path) -> Json:
    """Write a package that serves both phases, at every batch and context that was measured."""
    if not plan["hardware"]:
        raise InputError(f"Nothing is measured on {plan['gpu'] or 'any GPU'}. Add --measure.")
    gpu, mode = plan["hardware"]["slug"], plan["mode"]
    tables = [fetch_table(api, name, gpu, mode, some) for name, some in plan.pop("shapes").items()]
    return package.write_package(folder, tables, mode, api.public_url)
