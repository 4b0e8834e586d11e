"""Serves the routes that ask for a bench, and follow it."""

from rest_framework.request import Request

from api.benches.accepting import ask_to_bench
from api.benches.dossier import bench_dossier, find_bench
from api.benches.schema import Bench, BenchBody
from api.contracts.dossier import find_contract, in_pass
from api.http import access
from api.http.queries import body
from api.http.readers import reader_of
from api.http.routes import route
from api.models import Scope
from catalog.db.snapshot import snapshot


@route(
    "contracts/<str:name>/benches",
    "Ask the workers to measure a contract's adapters",
    body=BenchBody,
    example={"cases": [{"tokens": 8, "hidden": 2048, "dtype": "bf16"}], "modes": ["graph"]},
    scope="measure",
)
def ask_for_bench(request: Request, name: str) -> Bench:
    account = access.bearer(request, Scope.MEASURE).account
    found, given = find_contract(name), body(BenchBody, request)
    contract = in_pass(found, given.get("pass_name", "forward"))
    cases, modes = given.get("cases", []), given.get("modes", [])
    job = ask_to_bench(account, contract, cases, modes, given["device"], given.get("gpu", ""))
    with snapshot():
        return bench_dossier(job)


@route("benches/<str:reference>", "A bench's place in the queue, and its runs")
def bench(request: Request, reference: str) -> Bench:
    return bench_dossier(find_bench(reference), reader_of(request))
