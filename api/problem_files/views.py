"""Serves the routes for an operation's problem."""

from django.http import HttpResponse
from rest_framework.request import Request

from api.common.files import BINARY, file_response
from api.http.errors import not_found
from api.http.queries import PassQuery, parameters
from api.http.routes import route
from api.operations.dossier import find_operation
from api.problem_files.dossier import place_dossier, problem_dossier, served_problem
from api.problem_files.schema import OperationProblem, PlaceQuery, Prospect
from catalog.models import read_blobs
from runner.result import Protocol, Score


@route(
    "operations/<str:reference>/problem",
    "The problem that checks its kernels",
    query=PassQuery,
    cached=True,
)
def problem(request: Request, reference: str) -> OperationProblem:
    return problem_dossier(find_operation(reference), **parameters(PassQuery, request))


@route(
    "operations/<str:reference>/problem/files/<path:file_path>",
    "One file of that problem",
    "application/octet-stream",
    query=PassQuery,
    cached=True,
)
def problem_file(request: Request, reference: str, file_path: str) -> HttpResponse:
    stored, terms = served_problem(find_operation(reference), **parameters(PassQuery, request))
    if (digest := stored.file_digests.get(file_path)) is None:
        raise not_found("file", file_path)
    content = read_blobs({file_path: digest})[file_path]
    credit = f"{terms.attribution}, under {terms.license_name}"
    return file_response(content, file_path, credit, digest, BINARY, is_download=True)


@route("operations/<str:reference>/place", "Where a time would rank", query=PlaceQuery, cached=True)
def place(request: Request, reference: str) -> Prospect:
    operation, asked = find_operation(reference), parameters(PlaceQuery, request)
    protocol = Protocol(
        harness=asked["harness"],
        version=asked["version"],
        timer=asked["timer"],
        cache=asked["cache"],
        precision=asked["precision"],
    )
    if "mode" in asked:
        protocol["mode"] = asked["mode"]
    score = Score(valueNs=asked["valueNs"], lowNs=asked["lowNs"], highNs=asked["highNs"])
    return place_dossier(operation, asked["problem"], asked["hardware"], protocol, score)
