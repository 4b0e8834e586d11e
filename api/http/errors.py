"""Turns errors into the JSON documents of RFC 9457."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from django.http import HttpResponse, JsonResponse
from rest_framework.exceptions import APIException, ValidationError
from rest_framework.settings import api_settings

from runner.errors import InputError

Row = TypeVar("Row")

# A detail may quote its request, and must not grow with it.
MAX_FAULTS, MAX_FAULT_CHARACTERS = 10, 400


class ApiError(Exception):
    """A refused request. It is answered as the problem document of RFC 9457."""

    def __init__(
        self, status: int, code: str, detail: str, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(detail)
        self.headers = headers
        self.status = status
        self.code = code
        self.detail = detail
        self.request_id = str(uuid.uuid4())

    @property
    def title(self) -> str:
        return self.code.lower().replace("_", " ")

    def response(self) -> HttpResponse:
        document = {
            "type": f"urn:kernelproof:problem:{self.code.lower()}",
            "title": self.title,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
            "requestId": self.request_id,
        }
        response = JsonResponse(
            document,
            status=self.status,
            content_type="application/problem+json",
            headers=self.headers,
        )
        vars(response)["api_error"] = self
        return response


def error_of(response: HttpResponse) -> ApiError | None:
    """Return the error whose document `response` is, for the log."""
    return getattr(response, "api_error", None)


def unavailable(cause: str, retry_after_s: int) -> ApiError:
    detail = f"{cause} It is safe to send this again."
    return ApiError(503, "UNAVAILABLE", detail, {"Retry-After": str(retry_after_s)})


def not_found(kind: str, reference: str, where: str = "") -> ApiError:
    detail = _shown(f"No {kind}{where} is known as {reference!r}.")
    return ApiError(404, f"{kind.upper()}_NOT_FOUND", detail)


def invalid(errors: Any) -> ApiError:
    """Make a 400 error from messages by field, nested as a serializer nests them."""
    faults = islice(_faults(errors, ""), MAX_FAULTS)
    return ApiError(400, "INVALID_PARAMETER", " ".join(faults))


def found_or_404(row: Row | None, kind: str, reference: str) -> Row:
    if row is None:
        raise not_found(kind, reference)
    return row


@contextmanager
def refusing(status: int, code: str) -> Iterator[None]:
    """Answer an `InputError` in the block with this status and code."""
    try:
        yield
    except InputError as error:
        raise ApiError(status, code, str(error)) from None


def field_path(parent: str, key: str | int) -> str:
    """Return a field's name as messages give it, such as `requests[2].axes`."""
    if isinstance(key, int):
        return f"{parent}[{key}]"
    return f"{parent}.{key}" if parent else key


def exception_handler(error: Exception, context: Any) -> HttpResponse | None:
    """Answer a refused request. Django logs any other exception, and answers with `handler500`."""
    if isinstance(error, ValidationError):
        error = invalid(error.detail)
    elif isinstance(error, APIException):
        error = ApiError(error.status_code, error.default_code.upper(), _shown(str(error.detail)))
    return error.response() if isinstance(error, ApiError) else None


def _faults(errors: Any, field: str) -> Iterator[str]:
    if isinstance(errors, str):
        yield _shown(f"{field or 'body'}: {errors}")
        return
    for key, inner in errors.items() if isinstance(errors, dict) else enumerate(errors):
        is_message = isinstance(errors, list) and isinstance(inner, str)
        is_about_whole = is_message or key == api_settings.NON_FIELD_ERRORS_KEY
        yield from _faults(inner, field if is_about_whole else field_path(field, key))


def _shown(text: str) -> str:
    if len(text) > MAX_FAULT_CHARACTERS:
        text = f"{text[: MAX_FAULT_CHARACTERS // 2]}…{text[-MAX_FAULT_CHARACTERS // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
