"""Adds security headers, limits bodies, compresses text, and answers conditional requests."""

import hashlib
import io
import re
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.gzip import GZipMiddleware
from django.utils.cache import get_conditional_response, patch_vary_headers

from api.http.bodies import MAX_UPLOAD_BYTES
from api.http.errors import ApiError
from pages.rendering import refusal

View = Callable[[HttpRequest], HttpResponse]

# Pages show other people's code and names. Should escaping ever fail, nothing of it runs.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
)
READ_METHODS = ("GET", "HEAD")
# These take a POST and change nothing. No other site's page may send any other POST.
POSTED_READS = re.compile(r"/api/v1/(compare|resolve)(/.*)?")
EXPOSED_HEADERS = "ETag, Content-Disposition, Kernelproof-Attribution"
PREFLIGHT_LIFETIME_SECONDS = 86_400
TEXT_TYPE = re.compile(r"text/|[^;]*[/+](json|xml)\b")
REFUSES_GZIP = re.compile(r"\bgzip\s*;\s*q=0(\.0*)?\s*(,|$)")
# Inside a JSON string these quotes would be escaped, so only the key itself matches.
TIME_OF_ANSWER = re.compile(rb'"generatedAt":"[^"]*"')


def content_security_policy(get_response: View) -> View:
    def respond(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.setdefault("Content-Security-Policy", POLICY)
        return response

    return respond


def body_limit(get_response: View) -> View:
    """Refuse a large body by its stated length. Django reads no more than is stated."""

    def respond(request: HttpRequest) -> HttpResponse:
        if request.method == "POST" and not request.META.get("CONTENT_LENGTH"):
            _read_chunked_body(request)
        stated = request.META.get("CONTENT_LENGTH") or "0"
        if str(stated).isdecimal() and float(stated) > MAX_UPLOAD_BYTES:
            detail = f"body: It is over {MAX_UPLOAD_BYTES:,} bytes."
            return refusal(request, ApiError(413, "BODY_TOO_LARGE", detail))
        return get_response(request)

    return respond


def _read_chunked_body(request: HttpRequest) -> None:
    """Give a body that came without a length its length, or Django would take it for empty."""
    # With this flag, the server promises that the stream ends where the body does.
    if request.META.get("wsgi.input_terminated"):
        body = request.META["wsgi.input"].read(MAX_UPLOAD_BYTES + 1)
        request.META["CONTENT_LENGTH"] = str(len(body))
        request._stream = io.BytesIO(body)


def cross_origin_reads(get_response: View) -> View:
    """Any site may read the API, and none may send credentials to it."""

    def respond(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/api/"):
            return get_response(request)
        methods = [*READ_METHODS, *(["POST"] if POSTED_READS.fullmatch(request.path_info) else [])]
        if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
            response = HttpResponse(status=204)
            response["Access-Control-Allow-Methods"] = ", ".join(methods)
            response["Access-Control-Allow-Headers"] = "Content-Type, If-None-Match"
            response["Access-Control-Max-Age"] = PREFLIGHT_LIFETIME_SECONDS
        elif request.method in methods:
            response = get_response(request)
            response["Access-Control-Expose-Headers"] = EXPOSED_HEADERS
        else:
            return get_response(request)
        response["Access-Control-Allow-Origin"] = "*"
        return response

    return respond


class CompressText(GZipMiddleware):
    """Leaves archives and streams as they are."""

    def process_response(
        self, request: HttpRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        if not _is_whole_text(response):
            return response
        if REFUSES_GZIP.search(request.META.get("HTTP_ACCEPT_ENCODING", "")):
            return response
        return super().process_response(request, response)


def revalidation(get_response: View) -> View:
    """Add ETags and answer 304. Caches must ask each time, so that a takedown holds at once."""

    def respond(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.method not in READ_METHODS or response.status_code != 200:
            return response
        response.setdefault("Cache-Control", "no-cache")
        if _is_whole_text(response):
            # Here, since a 304 must say it too.
            patch_vary_headers(response, ["Accept-Encoding"])
        # A stream must reach the server, which closes it and so frees what it holds.
        if response.streaming:
            return response
        if "ETag" not in response:
            response["ETag"] = _weak_etag(response)
        return get_conditional_response(request, response["ETag"], None, response) or response

    return respond


def _is_whole_text(response: HttpResponseBase) -> bool:
    return not response.streaming and bool(TEXT_TYPE.match(response.get("Content-Type", "")))


def _weak_etag(response: HttpResponse) -> str:
    content = response.content
    if response.get("Content-Type") == "application/json":
        content = TIME_OF_ANSWER.sub(b"", content)
    return f'W/"{hashlib.sha256(content).hexdigest()[:32]}"'
