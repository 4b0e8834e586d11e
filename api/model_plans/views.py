"""Serves the routes for models. None of them fetches a config: the client sends it."""

from rest_framework.request import Request

from api.http.bodies import MAX_UPLOAD_BYTES
from api.http.queries import api_url, body
from api.http.routes import route
from api.model_plans.dossier import CUSTOM, model_answer, model_listing, model_plan
from api.model_plans.schema import (
    ModelList,
    ModelPlan,
    ModelQuery,
    ModelRequest,
    TracePlan,
    TraceRequest,
)
from api.model_plans.traces import trace_plan
from catalog.contracts import stored_contracts
from planning.shipped import LLAMA


@route("models", "The shipped models, and those that operations are tagged with", cached=True)
def models(request: Request) -> ModelList:
    return model_listing()


@route(
    "models/<str:slug>",
    "The best kernel for each operation of a model's step",
    query=ModelQuery,
    cached=True,
)
def model(request: Request, slug: str) -> ModelPlan:
    return model_answer(request, slug, stored_contracts())


@route(
    "resolve/model",
    "The same for any config",
    body=ModelRequest,
    example={"config": LLAMA.config, "hardware": "H100", "batch": 64},
)
def resolve_model(request: Request) -> ModelPlan:
    # Real configs hold `Infinity`, as Nemotron-H's does.
    asked = body(ModelRequest, request, MAX_UPLOAD_BYTES, non_number=str)
    return model_plan(CUSTOM, asked["config"], asked, api_url(request), stored_contracts())


@route(
    "resolve/trace",
    "The best kernel for each operation of a profiler's trace",
    body=TraceRequest,
    example={
        "device": "NVIDIA H100 80GB HBM3",
        "operations": [
            {
                "name": "aten::rms_norm",
                "calls": 1,
                "tracedNs": 0,
                "operation": "rms_norm",
                "sizes": {"tokens": 100, "hidden": 4096},
            }
        ],
    },
)
def resolve_trace(request: Request) -> TracePlan:
    return trace_plan(body(TraceRequest, request), api_url(request), stored_contracts())
