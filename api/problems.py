"""Errors as RFC 9457 problem documents."""

import uuid
from typing import Any

from django.http import HttpResponse, JsonResponse
from rest_framework.exceptions import APIException, ValidationError


class Problem(Exception):
    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail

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
            "requestId": str(uuid.uuid4()),
        }
        return JsonResponse(document, status=self.status, content_type="application/problem+json")


def not_found(kind: str, reference: str) -> Problem:
    return Problem(404, f"{kind.upper()}_NOT_FOUND", f"No {kind} is known as {reference!r}.")


def exception_handler(error: Exception, context: Any) -> HttpResponse | None:
    """Any other exception is left to Django, which logs it and answers with `handler500`."""
    if isinstance(error, ValidationError) and isinstance(error.detail, dict):
        faults = (f"{name}: {' '.join(map(str, texts))}" for name, texts in error.detail.items())
        error = Problem(400, "INVALID_PARAMETER", " ".join(faults))
    elif isinstance(error, APIException):
        error = Problem(error.status_code, error.default_code.upper(), str(error.detail))
    return error.response() if isinstance(error, Problem) else None
