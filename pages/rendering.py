"""Turns a function that returns a dossier into a page, and an error into an error page."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.loader import render_to_string
from django.urls import URLPattern
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from api.http.errors import ApiError
from api.http.readers import reader_of
from api.http.routes import paths
from api.http.snapshots import NO_STORE, View, on_one_snapshot
from pages.choices import choice_of, with_choice
from pages.links import json_of

# A job that waits for a worker may do so for days.
REFRESH_SECONDS, WAITING_REFRESH_SECONDS = 3, 15

Context = Mapping[str, Any]
urlpatterns: list[URLPattern] = []


def about_reader(request: HttpRequest) -> dict[str, Any]:
    """Give every template the reader. A cached page must use this, and never `user`."""
    return {"reader": reader_of(request), "is_private": settings.PRIVATE}


def error_page(error: ApiError, request: HttpRequest | None = None) -> HttpResponse:
    html = render_to_string("error.html", {"error": error}, request)
    return HttpResponse(html, status=error.status, headers=error.headers)


def refusal(request: HttpRequest, error: ApiError) -> HttpResponse:
    if request.path_info.startswith("/api/"):
        return error.response()
    return error_page(error, request)


def showing_errors(view: View) -> View:
    """Answer an `ApiError` that the view raises with the error page."""

    @wraps(view)
    def respond(request: HttpRequest, **arguments: str) -> HttpResponseBase:
        try:
            return view(request, **arguments)
        except ApiError as error:
            return error_page(error, request)

    return respond


def takes_a_form(view: View) -> View:
    return require_http_methods(["GET", "HEAD", "POST"])(showing_errors(view))


def page(
    address: str | list[str],
    template: str,
    *,
    cached: bool = False,
    no_store_if: Callable[[Any], bool] | None = None,
    reload_if: Callable[[Any], bool] | None = None,
    snapshot: bool = True,
    methods: Sequence[str] = ("GET", "HEAD"),
) -> Callable[[Callable[..., Context | HttpResponse]], View]:
    """Serve a function that returns the template's context, or a response of its own.

    It changes nothing, whatever the method, and so needs no CSRF token.
    """

    def decorate(function: Callable[..., Context | HttpResponse]) -> View:
        @showing_errors
        @wraps(function)
        def respond(request: HttpRequest, **arguments: str) -> HttpResponse:
            found = function(request, **arguments)
            if isinstance(found, HttpResponse):
                return found
            choice = choice_of(request)
            context = {"json_url": json_of(request.get_full_path()), "choice": choice, **found}
            headers = NO_STORE if no_store_if and no_store_if(found) else None
            html = with_choice(render_to_string(template, context, request), choice)
            response = HttpResponse(html, headers=headers)
            if reload_if and reload_if(found):
                is_waiting = found.get("waiting") or found.get("state") == "waiting"
                response["Refresh"] = WAITING_REFRESH_SECONDS if is_waiting else REFRESH_SECONDS
            return response

        allowing = require_http_methods(methods)
        view = csrf_exempt(
            allowing(on_one_snapshot(respond, cached=cached) if snapshot else respond)
        )
        urlpatterns.extend(paths(address, view, function.__name__))
        return view

    return decorate
