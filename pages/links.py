"""Converts between a page's address and its JSON's, which differ only in the API's prefix."""

from urllib.parse import urlencode

from django.http import HttpRequest

API_PREFIX = "/api/v1"


def page_of(api_path: str) -> str:
    return api_path.removeprefix(API_PREFIX)


def json_of(page_path: str) -> str:
    return API_PREFIX + page_path


def json_in_mode(request: HttpRequest, mode: str, pass_name: str | None = None) -> str:
    """Name the mode and the pass that a page shows, since JSON has other defaults."""
    shown = {"mode": mode} | ({"pass": pass_name} if pass_name and "pass" in request.GET else {})
    return json_of(f"{request.path}?{urlencode(request.GET.dict() | shown)}")
