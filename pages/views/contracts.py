"""Serves the contracts, the form that asks for a new shape, and the page that follows its job."""

from operator import itemgetter

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path

from api.benches.accepting import ask_to_bench
from api.benches.dossier import bench_dossier, find_bench, listed_jobs
from api.contracts.dossier import contract_dossier, find_contract, wanted_values
from api.contracts.links import grid_path
from api.contracts.listing import contract_listing
from api.contracts.schema import GridQuery, ListQuery
from api.http.queries import PassQuery, parameters
from api.http.readers import reader_of
from api.models import Account, Scope
from api.submissions.workers import may_cancel
from catalog.contracts import StoredContract
from contests.case_text import case_text
from contests.limits import MAX_CASE_BYTES, MAX_CASE_FLOPS
from evidence.measuring.measure_jobs import benches_of
from evidence.ranking.head_to_head import grids_of
from pages.choices import setting_of
from pages.contract_grid import grid_of
from pages.forms import chosen_place, place_field
from pages.links import json_in_mode, json_of
from pages.memory import memory_charts
from pages.rendering import Context, page, takes_a_form
from pages.reported_times import reported_of
from pages.views.submitting import form_page, is_under_way
from runner.edge_cases.report import EdgeReport
from runner.options import lacked_options
from runner.spec import PASSES, Json, Pass

MAX_LISTED_JOBS = 20


class ShapeForm(forms.Form):
    def __init__(self, request: HttpRequest, contract: StoredContract) -> None:
        super().__init__(request.POST or None, initial=request.GET.dict())
        for axis in contract.axes:
            options: Json = {"label": axis.name, "help_text": axis.meaning, "initial": axis.default}
            self.fields[axis.name] = (
                forms.ChoiceField(choices=[(one, one) for one in axis.choices], **options)
                if axis.choices
                else forms.IntegerField(min_value=0 if axis.default == 0 else 1, **options)
            )
        dtypes = [(one, one) for one in contract.dtypes]
        self.fields["dtype"] = forms.ChoiceField(label="dtype", choices=dtypes)
        self.fields["device"] = place_field(
            {"cuda": "any GPU", "cpu": "a CPU"}, request.GET.get("hardware", "")
        )


@page("contracts", "contracts.html", cached=True)
def contracts(request: HttpRequest) -> Context:
    listing = contract_listing(**setting_of(request, ListQuery))
    return {**listing, "passes": PASSES, "json_url": json_in_mode(request, listing["mode"])}


@page("contracts/<str:name>", "contract.html", cached=True, no_store_if=itemgetter("jobs"))
def contract(request: HttpRequest, name: str) -> Context:
    found = find_contract(name)
    asked: Json = {"page": 1} | setting_of(request, GridQuery)
    # Links carry a reader's pass to contracts that lack it too.
    if (pass_name := asked.pop("pass_name", "forward")) in found.passes:
        found = found.in_pass(pass_name)
    dossier = contract_dossier(found, **asked)
    grid = grid_of(dossier, found.defaults, wanted_values(found, asked.get("case", "")))
    return {
        **dossier,
        "grid": grid,
        "memory_charts": memory_charts(dossier, grid["lines"]),
        "json_url": json_in_mode(request, dossier["mode"], found.pass_name),
        "reported": reported_of(request, found, dossier),
        "input_dtypes": found.input_dtypes,
        "timed_pass": None if dossier["caseCount"] else _other_timed_pass(found),
        "asked": asked,
        "jobs": listed_jobs(benches_of(found).unfinished()[:MAX_LISTED_JOBS]),
    }


def _other_timed_pass(contract: StoredContract) -> Pass | None:
    others = (one for one in contract.passes if one != contract.pass_name)
    return next((one for one in others if grids_of([contract.operation.pk], pass_name=one)), None)


@takes_a_form
def shape_page(request: HttpRequest, name: str) -> HttpResponse:
    """Serve the form that asks for a new shape. The contract's page is cached, so cannot."""
    found = find_contract(name, **parameters(PassQuery, request))

    def accept(account: Account, given: Json) -> HttpResponse:
        place = chosen_place(given["device"] or "cuda")
        job = ask_to_bench(account, found, [found.complete(given)], [], *place)
        return redirect("bench", job.pk)

    form = ShapeForm(request, found)
    facts = {"contract": found, "caseLimits": {"bytes": MAX_CASE_BYTES, "flops": MAX_CASE_FLOPS}}
    return form_page(request, "shape.html", form, Scope.MEASURE, accept, **facts)


@page("benches/<str:reference>", "bench.html", reload_if=is_under_way)
def bench(request: HttpRequest, reference: str) -> Context:
    job, reader = find_bench(reference), reader_of(request)
    dossier = bench_dossier(job, reader)
    dtypes, cases = dossier["inputDtypes"], dossier["cases"]
    setting = {
        "hardware": dossier["hardware"],
        "mode": dossier["modes"][0],
        "pass": "training" if dossier["pass"] == "training" else None,
        "case": case_text(cases[0]) if len(cases) == 1 else None,
        "kernel": next((run["kernel"] for run in dossier["runs"] if not run["library"]), None),
    }
    return {
        **dossier,
        "runs": [{**run, "input_dtypes": dtypes[run["contract"]]} for run in dossier["runs"]],
        "edge_outcomes": [
            {**one, "outcomes": _outcomes(one["report"], dossier["options"][one["contract"]])}
            for one in dossier["edgeReports"]
        ],
        "input_dtypes": next(iter(dtypes.values()), []),
        "defaults": next((find_contract(name).defaults for name in dossier["contracts"]), {}),
        "json_url": json_of(request.path),
        "grids": {name: grid_path(name, **setting) for name in dossier["contracts"]}.items(),
        "job": dossier,
        "may_cancel": may_cancel(reader, job),
    }


def _outcomes(report: EdgeReport, options: Json) -> list[Json]:
    return [{**one, "lackedOptions": lacked_options(one, options)} for one in report["edgeCases"]]


urlpatterns = [path("contracts/<str:name>/measure", shape_page, name="shape")]
