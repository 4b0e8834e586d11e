"""Serves the list of models, and a model's plan."""

from collections.abc import Callable
from functools import partial
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render

from api.http.errors import ApiError
from api.http.queries import api_url
from api.model_plans import summary
from api.model_plans.dossier import (
    CUSTOM,
    UnsupportedModel,
    model_listing,
    model_plan,
    shipped_plan,
)
from api.model_plans.schema import ModelPlan, PlannedOperation, ServingQuery
from catalog.contracts import StoredContract, stored_contracts
from catalog.hardware import card_key
from evidence.measuring.measure_jobs import known_cards
from pages import model_form
from pages.rendering import Context, page
from planning.picking import is_cpu
from planning.shipped import shipped_model
from planning.steps import CACHE_FORMATS
from runner.dtypes import CASE_DTYPES
from runner.shell import shell_command
from runner.spec import MODES, Json

USUAL_STEPS: dict[str, Json] = {
    "Decode, 1 sequence": {"phase": "decode", "batch": 1, "context": 2048},
    "Decode, 64 sequences": {"phase": "decode", "batch": 64, "context": 2048},
    "Prefill, 8,192 tokens": {"phase": "prefill", "batch": 1, "context": 8192},
}


@page("models", "models.html", cached=True)
def models(request: HttpRequest) -> Context:
    return model_listing()


@page("models/<str:slug>", "model.html", cached=True, methods=("GET", "HEAD", "POST"))
def model(request: HttpRequest, slug: str) -> Context | HttpResponse:
    """A config that is too long for an address is posted, and travels on in the page's form."""
    given, contracts = model_form.given_fields(request), stored_contracts()
    pasted = given.pop("config", "")
    if slug != CUSTOM["slug"]:
        text, planner = "", partial(shipped_plan, slug)
        plan, faults = _plan_or_faults(planner, given, api_url(request), contracts)
    else:
        try:
            config = model_form.given_config(request, pasted)
            text, planner = model_form.config_text(config), partial(model_plan, CUSTOM, config)
            plan, faults = _plan_or_faults(planner, given, api_url(request), contracts)
        except ApiError as error:
            return _config_refused(request, pasted, error)
    is_posted = not model_form.fits_an_address(text)
    in_address = given | ({"config": text} if text else {})
    form = {"config": text, "is_posted": is_posted, "fields": plan, "given": given}
    form |= {"modes": MODES, "dtypes": CASE_DTYPES, "caches": CACHE_FORMATS}
    if faults:
        refused = {**plan, **form, "fields": {**plan, **given}, "faults": faults}
        return render(request, "model_refused.html", refused, status=400)
    if not is_posted and (request.method == "POST" or "shown" in request.GET):
        return HttpResponseRedirect(f"{request.path}?{urlencode(in_address)}", status=303)
    by_name = {contract.name: contract for contract in contracts}
    has_vllm = any(row["vllm"] for row in plan["operations"])
    rows = [_row(row, by_name.get(row["contract"] or ""), has_vllm) for row in plan["operations"]]
    step = {"phase": plan["phase"], "batch": plan["batch"], "context": plan["context"]}
    command = partial(_model_command, plan, given.get("cache"), **step)
    can_vendor = plan["hardware"] and plan["dtype"] in CASE_DTYPES
    return {
        **plan,
        **form,
        **({"json_url": None} if is_posted else {}),
        "operations": rows,
        "has_vllm": has_vllm,
        "can_queue": _can_queue(plan["gpu"]),
        "memory_text": summary.memory_text(plan),
        "comparisons": [*summary.comparisons(plan)],
        "vllm_options": summary.vllm_options(plan),
        "bars": _bars(rows, with_pytorch=plan["total"]["complete"]),
        "usual_steps": {
            title: urlencode(({"shown": ""} if is_posted else in_address) | usual)
            for title, usual in USUAL_STEPS.items()
        },
        "vendor_command": can_vendor and command(vendor="best_kernels", api=api_url(request)),
        "measure_command": any(row["gap"] and row["gap"]["command"] for row in rows)
        and command(measure=True, local=True),
    }


def _plan_or_faults(
    planner: Callable[..., ModelPlan], given: Json, api: str, contracts: list[StoredContract]
) -> tuple[ModelPlan, dict[str, str]]:
    """With faults, by their fields, the plan is without those fields and only fills the form."""
    asked = ServingQuery(data=given)
    faults = {} if asked.is_valid() else {name: why[0] for name, why in asked.errors.items()}
    if not faults:
        try:
            return planner(asked.validated_data, api, contracts), {}
        except UnsupportedModel as error:
            faults = {error.field: error.detail}
    # If the config itself is at fault, this fails again.
    sound = {name: given[name] for name in given.keys() - {*faults, "tp", "ep"}}
    return planner(ServingQuery().run_validation(sound), api, contracts), faults


def _config_refused(request: HttpRequest, pasted: str, error: ApiError) -> HttpResponse:
    """The form comes back with the pasted text, so that it can be corrected."""
    refused = {**model_listing(), "config": pasted, "error": error}
    return render(request, "models.html", refused, status=error.status)


def _row(row: PlannedOperation, contract: StoredContract | None, has_vllm: bool) -> Json:
    """Give a measured row and an estimated one the same keys."""
    return {
        **row,
        "input_dtypes": contract and contract.input_dtypes,
        "defaults": contract and contract.defaults,
        "kernel": row["best"] or row["estimate"],
        "pytorch": row["estimate"]["pytorch"] if row["estimate"] else row["pytorch"],
        "saving_ns": row["savingOverVllmNs"] if has_vllm else row["savingOverPytorchNs"],
    }


def _can_queue(gpu: str) -> bool:
    """Say whether a job for this device is accepted even while no worker has one."""
    return not gpu or is_cpu(gpu) or card_key(gpu) in map(card_key, known_cards())


def _model_command(plan: ModelPlan, cache: str | None, **flags: object) -> str:
    shipped = shipped_model(plan["slug"])
    return shell_command(
        "kernelproof model",
        "config.json" if plan["slug"] == CUSTOM["slug"] else plan["slug"],
        gpu=plan["hardware"]["slug"] if plan["hardware"] else plan["gpu"],
        mode=plan["mode"],
        dtype=plan["dtype"] in CASE_DTYPES and plan["dtype"],
        tp=(plan["tp"] > 1 or bool(shipped and shipped.tp > 1)) and plan["tp"],
        ep=plan["ep"] > 1 and plan["ep"],
        cache=cache,
        page_size=plan["pageSize"],
        **flags,
    )


def _bars(operations: list[Json], *, with_pytorch: bool) -> list[Json]:
    """Return each timed operation with the lengths of its two bars, the longest first."""
    timed = [
        (row, row["stepNs"], row["stepNs"] * (row["gainOverPytorch"] or 0) * with_pytorch)
        for row in operations
        if row["stepNs"]
    ]
    longest_ns = max((max(best_ns, pytorch_ns) for _, best_ns, pytorch_ns in timed), default=1)
    return [
        {
            **row,
            "best_percent": f"{100 * best_ns / longest_ns:.2f}",
            "pytorch_percent": f"{100 * pytorch_ns / longest_ns:.2f}",
        }
        for row, best_ns, pytorch_ns in sorted(timed, key=lambda one: -one[1])
    ]
