"""Serves the ways into the catalog: the home page, search, and lists."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from api.contracts.schema import ListQuery
from api.hardware.dossier import hardware_dossier, hardware_listing
from api.http.queries import PagedQuery, parameters, site_url
from api.implementations.listing import implementation_listing
from api.implementations.schema import ImplementationsQuery
from api.index.dossier import catalog_dossier
from api.operations.listing import family_sizes, operation_listing
from api.operations.schema import OperationsQuery
from api.projects.dossier import find_project, project_dossier, project_listing
from api.projects.schema import ProjectQuery, ProjectsQuery
from api.records.dossier import record_listing
from api.records.schema import RecordsQuery
from api.search.dossier import search_answer
from api.sources.dossier import source_listing
from pages.choices import as_query, choice_of, setting_of
from pages.links import json_of
from pages.rendering import Context, page

EXAMPLE_SEARCHES = (
    "fastest bf16 RMSNorm with hidden size 4096 that I may ship",
    "prefix sum on H200",
    "gemm language:triton license:permissive",
    "tl.dot",
)


@page("", "home.html", cached=True)
def home(request: HttpRequest) -> Context:
    catalog = catalog_dossier(**setting_of(request, ListQuery))
    return {**catalog, "examples": EXAMPLE_SEARCHES, "json_url": json_of("/catalog")}


@page("search", "search.html", cached=True)
def search(request: HttpRequest) -> Context:
    chosen = as_query(choice) if (choice := choice_of(request)) else None
    return {**search_answer(request, chosen), "examples": EXAMPLE_SEARCHES}


@page("operations", "operations.html", cached=True)
def operations(request: HttpRequest) -> Context:
    return {
        **operation_listing(**parameters(OperationsQuery, request)),
        "families": sorted(name for name, _ in family_sizes()),
        "devices": hardware_listing()["hardware"],
    }


@page("implementations", "implementations.html", cached=True)
def implementations(request: HttpRequest) -> Context:
    return implementation_listing(**parameters(ImplementationsQuery, request))


@page("projects", "projects.html", cached=True)
def projects(request: HttpRequest) -> Context:
    return project_listing(**parameters(ProjectsQuery, request))


@page("projects/<str:reference>", "project.html", cached=True)
def project(request: HttpRequest, reference: str) -> Context:
    return project_dossier(find_project(reference), **parameters(ProjectQuery, request))


@page("hardware", "gpus.html", cached=True)
def gpus(request: HttpRequest) -> Context:
    return hardware_listing(**parameters(PagedQuery, request))


@page("hardware/<str:slug>", "gpu.html", cached=True)
def gpu(request: HttpRequest, slug: str) -> Context:
    return hardware_dossier(slug)


@page("records", "records.html", cached=True)
def records(request: HttpRequest) -> Context:
    return {
        **record_listing(**parameters(RecordsQuery, request)),
        "devices": hardware_listing()["hardware"],
    }


@page("sources", "sources.html")
def sources(request: HttpRequest) -> Context:
    listing = source_listing()
    return {**listing, "run_count": sum(source["indexed"] for source in listing["sources"])}


@page(["evidence", "method"], "method.html", snapshot=False)
def method(request: HttpRequest) -> Context:
    return {"json_url": None}


@page("llms.txt", "llms.txt", snapshot=False)
def for_agents(request: HttpRequest) -> HttpResponse:
    return render(request, "llms.txt", {"site": site_url(request)}, "text/plain; charset=utf-8")
