"""Answers for models: the list of them, and the plan of one step."""

from collections import Counter

from django.http import HttpRequest
from django.utils import timezone

from api.common import parts
from api.common.schema import Named
from api.http.bodies import check_json
from api.http.errors import ApiError, invalid, not_found
from api.http.queries import api_url, parameters
from api.model_plans import schema
from api.model_plans.rows import PlannedCalls
from api.operations.listing import MODEL_TAG
from catalog.contracts import StoredContract
from catalog.hardware import memory_bytes_of
from catalog.models import Operation
from contests.files.documents import parse_json
from contests.files.text import decode_text
from planning.configs import model_types, read_architecture
from planning.picking import pick_kernels
from planning.plans import shapes_of
from planning.shipped import SHIPPED_MODELS, shipped_model
from planning.steps import (
    DEFAULT_CONTEXT,
    DEFAULT_DTYPE,
    Memory,
    Serving,
    SplitError,
    Step,
    calls_of_both_phases,
)
from runner.errors import InputError
from runner.spec import Json

CUSTOM = Named(name="Your model", slug="custom")


class UnsupportedModel(ApiError):
    def __init__(self, error: InputError) -> None:
        super().__init__(400, "UNSUPPORTED_MODEL", str(error))
        self.field = error.field if isinstance(error, SplitError) else "config"


def model_listing() -> schema.ModelList:
    tagged = Operation.objects.filter(tags__icontains=f'"{MODEL_TAG}')
    counts = Counter(
        tag.removeprefix(MODEL_TAG)
        for tags in tagged.values_list("tags", flat=True)
        for tag in set(tags)
        if tag.startswith(MODEL_TAG)
    )
    return {
        "models": [
            {"name": one.name, "slug": one.slug, "architecture": read_architecture(one.config).name}
            for one in SHIPPED_MODELS
        ],
        "families": model_types(),
        "kernel": [
            {"model": model, "operations": count}
            for model, count in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        ],
        "serving": [],
        "generatedAt": parts.timestamp(timezone.now()),
    }


def model_answer(
    request: HttpRequest, slug: str, contracts: list[StoredContract]
) -> schema.ModelPlan:
    asked = parameters(schema.ModelQuery, request)
    if slug != CUSTOM["slug"]:
        return shipped_plan(slug, asked, api_url(request), contracts)
    if not asked.get("config"):
        raise invalid({"config": "Give the text of a config.json."})
    return model_plan(CUSTOM, parse_config(asked["config"]), asked, api_url(request), contracts)


def parse_config(content: str | bytes, field: str = "config") -> Json:
    try:
        text = content if isinstance(content, str) else decode_text(content, "It")
        config = parse_json(text.removeprefix("\ufeff"), "It")
    except InputError as error:
        raise invalid({field: str(error)}) from None
    if not isinstance(config, dict):
        raise invalid({field: "It must be a JSON object."})
    check_json(config, field)
    return config


def shipped_plan(
    slug: str, asked: Json, api: str, contracts: list[StoredContract]
) -> schema.ModelPlan:
    if not (shipped := shipped_model(slug)):
        raise not_found("model", slug)
    named = Named(name=shipped.name, slug=shipped.slug)
    return model_plan(named, shipped.config, {"tp": shipped.tp} | asked, api, contracts)


def model_plan(
    named: Named, config: object, asked: Json, api: str, contracts: list[StoredContract]
) -> schema.ModelPlan:
    """`asked` is a checked `ServingQuery`."""
    try:
        model = read_architecture(config)
        serving = Serving(
            phase=asked["phase"],
            batch=asked["batch"],
            context=asked.get("context") or DEFAULT_CONTEXT[asked["phase"]],
            tp=asked.get("tp", 1),
            ep=asked["ep"],
            cache=asked.get("cache", ""),
            page_size=asked["pageSize"],
            dtype=asked.get("dtype") or model.dtype or DEFAULT_DTYPE,
        )
        step = Step(model, serving)
        every_call = calls_of_both_phases(model, serving) if asked.get("withShapes") else []
    except InputError as error:
        raise UnsupportedModel(error) from None
    planned = PlannedCalls(step.calls, asked, contracts, api)
    picks = planned.picks
    plan: schema.ModelPlan = {
        "name": named["name"],
        "slug": named["slug"],
        "architecture": model.name,
        "layers": model.layers,
        "phase": serving.phase,
        "batch": serving.batch,
        "context": serving.context,
        "tp": serving.tp,
        "ep": serving.ep,
        "cache": step.cache_format.label or None,
        "memory": _memory_on(planned.gpu, step.memory),
        "pageSize": serving.page_size,
        "dtype": serving.dtype,
        "gpu": planned.gpu,
        "devices": planned.setting["devices"],
        "hardware": planned.setting["hardware"],
        "mode": planned.setting["mode"],
        "operations": sorted(planned.rows(), key=_largest_saving_first),
        "total": planned.total,
        "unknown": [
            f"{p.call.role}: {p.call.unknown or p.refusal}" for p in picks if not p.is_described
        ],
        "leftOut": step.left_out,
        "libraries": planned.libraries,
    }
    if asked.get("withShapes"):
        # Without any times, each call takes its usual contract.
        usual = pick_kernels(every_call, contracts, {})
        plan["shapes"] = shapes_of([*usual, *(pick for pick in picks if pick.chosen)])
    return plan


def _memory_on(gpu: str, held: Memory) -> schema.PlanMemory:
    device, weights, cache = memory_bytes_of(gpu), held["weightsBytes"], held["cacheBytes"]
    free = device - weights - cache if device and weights and cache is not None else None
    return {**held, "deviceBytes": device, "freeBytes": free}


def _largest_saving_first(row: schema.PlannedOperation) -> tuple[float, float]:
    return -(row["savingOverVllmNs"] or 0), -(row["savingOverPytorchNs"] or 0)
