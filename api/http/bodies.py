"""Reads a request's JSON, and refuses what no database or encoder could take."""

import json
import math
import re
from typing import Any

from rest_framework.request import Request

from api.http.errors import ApiError, field_path, invalid
from contests.files.text import UNSTORABLE
from runner.spec import Json

MAX_BODY_BYTES = 256 << 10
# Of any request: a submission of the largest size, in base64, fits.
MAX_UPLOAD_BYTES = 8 << 20
MAX_BODY_DEPTH = 16
JSON_TYPE = re.compile(r"application/([\w.-]+\+)?json\s*(;.*)?", re.IGNORECASE)
TOO_DEEP = f"It is nested more than {MAX_BODY_DEPTH} levels deep."
# What reads a bare `NaN` or `Infinity`. As a float it is refused.
NonNumber = type[float] | type[str]


def read_json(request: Request, limit_bytes: int, non_number: NonNumber = float) -> Json:
    if not JSON_TYPE.fullmatch(request.content_type):
        raise ApiError(415, "UNSUPPORTED_MEDIA_TYPE", "Content-Type: It must be application/json.")
    content = request.stream.read(limit_bytes + 1) if request.stream else b""
    if len(content) > limit_bytes:
        raise ApiError(413, "BODY_TOO_LARGE", f"body: It is over {limit_bytes:,} bytes.")
    try:
        document = json.loads(
            content.decode("utf-8-sig"), parse_int=_integer, parse_constant=non_number
        )
    except RecursionError:
        raise invalid(TOO_DEEP) from None
    except ValueError as error:
        raise ApiError(400, "INVALID_JSON", f"body: It is not JSON in UTF-8 ({error}).") from None
    if not isinstance(document, dict):
        raise invalid("It must be a JSON object.")
    check_json(document)
    return document


def _integer(digits: str) -> float:
    """Read a JSON integer, a huge one as a float, so that an error can name its field."""
    return int(digits) if len(digits) < 20 else float(digits)


def check_json(value: Any, field: str = "", depth: int = 1) -> None:
    if isinstance(value, str) and UNSTORABLE.search(value):
        raise invalid({field: "It holds a NUL or a lone surrogate."})
    if isinstance(value, float) and not math.isfinite(value):
        raise invalid({field: "It is not a finite number."})
    if isinstance(value, dict | list):
        if depth > MAX_BODY_DEPTH:
            raise invalid({field: TOO_DEEP})
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            for part in (key, inner):
                check_json(part, field_path(field, key), depth + 1)
