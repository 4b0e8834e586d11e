"""Serves the pages of a kernel, its files, and its differences from another."""

import re

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from rest_framework import serializers

from api.common.parts import named
from api.contracts.dossier import find_contract
from api.contracts.links import grid_path
from api.contracts.schema import ListQuery
from api.diffs.dossier import diff_dossier
from api.edge_cases.dossier import edge_case_dossier
from api.edge_cases.schema import EdgeCaseQuery
from api.http.links import path_of
from api.http.queries import Query, api_url, name_field, parameters, site_url
from api.http.readers import reader_of, source_for
from api.implementations.dossier import (
    find_implementation,
    has_pending_jobs,
    implementation_dossier,
)
from api.implementations.listing import implementation_listing
from api.implementations.source_code import served_file, source_code
from api.search.rows import vendor_command
from catalog.contracts import KEY_PREFIX, is_contract
from catalog.models import Implementation
from catalog.source import Source, is_served
from pages.choices import setting_of
from pages.contract_grid import blocks_the_host
from pages.diffs import MAX_SHOWN_LINES, shown_files
from pages.highlighting import MAX_LISTED_LINES, highlighted_file
from pages.rendering import Context, page
from runner.spec import Json

# A kernel's own page shows a longer file only from where the kernel is defined.
MAX_WHOLE_LINES, EXCERPT_LINES = 600, 150
MAX_OFFERED_REVISIONS = 50
MAX_SHOWN_CASES = 100
SUBMISSION_NUMBER = re.compile(r"(?:submission)?[ #-]*([0-9]{1,18})", re.IGNORECASE)


class LayoutQuery(Query):
    view = serializers.ChoiceField(["unified", "split"], default="unified")


class PairQuery(Query):
    old = name_field()
    cursor = name_field()
    new = serializers.CharField(max_length=300)


@page(
    "implementations/<str:reference>",
    "implementation.html",
    cached=True,
    no_store_if=has_pending_jobs,
)
def implementation(request: HttpRequest, reference: str) -> Context:
    kernel = find_implementation(reference)
    dossier = implementation_dossier(
        kernel,
        with_source=True,
        reader=reader_of(request),
        max_cases=MAX_SHOWN_CASES,
        setting=setting_of(request, ListQuery),
    )
    context: Json = {
        **dossier,
        "max_cases": MAX_SHOWN_CASES,
        "has_contract": is_contract(kernel.operation) or bool(dossier["adapters"]),
        "blocks_the_host": any(map(blocks_the_host, dossier["failedRuns"])),
        "api_url": api_url(request),
        "site_url": site_url(request),
        "vendor_command": vendor_command(kernel, api_url(request)),
        "json_url": path_of("api:implementation", kernel.slug) + "?include=source",
    }
    if reader := reader_of(request):
        context["is_own"] = source_for(reader, kernel).is_readers_own
    if is_contract(kernel.operation) and dossier["bestResults"] and not dossier["adapters"]:
        name = kernel.operation.problem_key.removeprefix(KEY_PREFIX)
        hardware = dossier["bestResults"][0]["hardware"]["model"]
        context["grid_path"] = grid_path(name, hardware=hardware, kernel=kernel.slug)
    if code := dossier["sourceCode"]:
        source = Source.of(kernel)
        context |= _listing(source, source.main_path)
        entry_line = _line_defining(kernel.entry_symbol, code["content"])
        if context["line_count"] > MAX_WHOLE_LINES:
            start = entry_line if entry_line and entry_line <= MAX_LISTED_LINES else 1
            excerpt = context["lines"][start - 1 :][:EXCERPT_LINES]
            context |= {"lines": excerpt, "first_line": start}
        else:
            context["entry_line"] = entry_line
        if code["diff"] and (previous := kernel.previous()):
            before = Source.of(previous)
            main = {**code["diff"], "path": source.main_path, "oldPath": before.main_path}
            context["changed_file"] = shown_files([main], before, source)[0]
    return context


@page(
    [
        "implementations/<str:reference>/source",
        "implementations/<str:reference>/source/<path:file_path>",
    ],
    "file.html",
    cached=True,
)
def file(request: HttpRequest, reference: str, file_path: str | None = None) -> Context:
    kernel = find_implementation(reference)
    source = Source.of(kernel)
    return {
        **_listing(source, served_file(source, file_path)),
        "implementation": named(kernel),
        "sourceCode": source_code(source, None, with_source=False),
        "json_url": path_of("api:implementation", kernel.slug),
    }


@page("implementations/<str:reference>/edge-cases/<str:name>", "edge_case.html", cached=True)
def edge_case(request: HttpRequest, reference: str, name: str) -> Context:
    asked = parameters(EdgeCaseQuery, request)
    dossier = edge_case_dossier(reference, name, reader_of(request), **asked)
    return {**dossier, "options": find_contract(dossier["contract"]).options}


@page("diffs/<str:old>/<str:new>", "diff.html", cached=True)
def diff(request: HttpRequest, old: str, new: str) -> Context:
    is_split = parameters(LayoutQuery, request)["view"] == "split"
    before, after = (Source.of(find_implementation(reference)) for reference in (old, new))
    dossier = diff_dossier(before, after, MAX_SHOWN_LINES)
    return {**dossier, "files": shown_files(dossier["files"], before, after), "is_split": is_split}


@page("diffs", "diff_picker.html")
def chosen_diff(request: HttpRequest) -> Context | HttpResponse:
    """Offer what to compare a kernel with, or lead to the diff once both are named."""
    asked = parameters(PairQuery, request)
    kernel = find_implementation(asked["new"])
    if asked.get("old") and (old := _kernel_called(asked["old"], kernel)):
        return redirect("diff", old.slug, kernel.slug)
    lineage = Implementation.objects.filter(is_served(), lineage=kernel.lineage).exclude(lineage="")
    revisions = lineage.exclude(pk=kernel.pk).only("name", "slug").order_by("-sequence", "-pk")
    others = implementation_listing(
        cursor=asked.get("cursor"), operation=kernel.operation.slug, source_available=True
    )
    return {
        **others,
        "implementation": named(kernel),
        "unknown_name": asked.get("old"),
        "revisions": [named(one) for one in revisions[:MAX_OFFERED_REVISIONS]],
        "json_url": None,
    }


def _kernel_called(name: str, beside: Implementation) -> Implementation | None:
    """Two leaderboards may share a number. Then the kernel of the same operation is meant."""
    if number := SUBMISSION_NUMBER.fullmatch(name):
        numbered = Implementation.objects.filter(revision=f"submission-{number[1]}").order_by("pk")
        if found := numbered.filter(operation=beside.operation).first() or numbered.first():
            return found
    return Implementation.objects.named(name).first()


def _line_defining(symbol: str, text: str) -> int | None:
    """Return the number of the line that defines a symbol, among perhaps a hundred others."""
    found = symbol and re.search(rf"^(def|class) {re.escape(symbol)}\b", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else None


def _listing(source: Source, file_path: str) -> Json:
    return {"path": file_path, **highlighted_file(source, file_path)._asdict()}
