"""Checks a request's query string or JSON body against a serializer."""

from functools import cache
from typing import Any

from django.core.handlers.wsgi import get_bytes_from_wsgi
from django.http import HttpRequest, QueryDict
from rest_framework import serializers
from rest_framework.fields import empty
from rest_framework.request import Request

from api.http.bodies import MAX_BODY_BYTES, NonNumber, read_json
from api.http.cursors import DEFAULT_LIMIT, MAX_LIMIT
from api.http.errors import field_path, invalid
from api.http.links import path_of
from runner.spec import PASSES

Query = serializers.Serializer[Any]
CURSOR = "The `nextCursor` of the page before."
OPERATION = "An operation's slug, id or digest."
PROJECT = "A project's slug."
HARDWARE = "A device's slug or model."
SINCE = "Only what was observed then or later."
JSON_TYPES: dict[type, tuple[tuple[type, ...], str]] = {
    serializers.CharField: ((str,), "a string"),
    serializers.IntegerField: ((int, float), "a whole number"),
    serializers.BooleanField: ((bool,), "true or false"),
}


class Text(serializers.CharField):
    def run_validation(self, data: Any = empty) -> Any:
        """Check the length before spaces are trimmed, as the OpenAPI document says."""
        if isinstance(data, str) and self.max_length and len(data) > self.max_length:
            self.fail("max_length", max_length=self.max_length)
        return super().run_validation(data)


def name_field(help_text: str | None = None, **options: Any) -> Text:
    """Declare an optional text parameter. Blank means left out, as a form sends it."""
    options = {"max_length": 300, "required": False, "allow_blank": True} | options
    return Text(help_text=help_text, **options)


def flag_field(help_text: str | None = None, **options: Any) -> serializers.BooleanField:
    """Declare a boolean that is None where it is left out. A plain one would read as false."""
    return serializers.BooleanField(allow_null=True, default=None, help_text=help_text, **options)


class PagedQuery(Query):
    cursor = name_field(CURSOR, max_length=1000)
    limit = serializers.IntegerField(min_value=1, max_value=MAX_LIMIT, default=DEFAULT_LIMIT)


class PassQuery(Query):
    """Its checked values have the parameter `pass` as `pass_name`, since Python took that word."""

    def get_fields(self) -> dict[str, Any]:
        about = "`training` is forward and backward together. By default `forward`."
        field = serializers.ChoiceField(PASSES, source="pass_name", required=False, help_text=about)
        return {**super().get_fields(), "pass": field}


class BySourceQuery(PagedQuery):
    def get_fields(self) -> dict[str, Any]:
        # `source` is also an attribute of every serializer, so it cannot be declared as a field.
        return {**super().get_fields(), "source": name_field("A publisher's slug.")}


def parameters(query: type[Query], request: HttpRequest) -> dict[str, Any]:
    """Return the checked query string. It raises only `ApiError`, so pages may call it too."""
    # `request.GET` would decode it in whatever charset the Content-Type header names.
    text = get_bytes_from_wsgi(request.META, "QUERY_STRING", "")
    return _checked(query, text) if text else dict(_defaults(query))


@cache
def _defaults(query: type[Query]) -> dict[str, Any]:
    return _checked(query, b"")


def _checked(query: type[Query], text: bytes) -> dict[str, Any]:
    given, checker = QueryDict(text, encoding="utf-8"), _checker(query)
    for name, field in checker.fields.items():
        # Only the last value would count. A client that pages may well add each new cursor.
        may_repeat = name == "cursor" or isinstance(field, serializers.ListField)
        if len(set(given.getlist(name))) > 1 and not may_repeat:
            raise invalid({name: "It takes one value, and was given several."})
    try:
        return dict(checker.run_validation(given))
    except serializers.ValidationError as error:
        raise invalid(serializers.as_serializer_error(error)) from None


@cache
def _checker(serializer: type[Query]) -> Query:
    """Return one serializer for all threads, since making its fields is slower than checking."""
    return serializer()


def body(
    serializer: type[Query],
    request: Request,
    limit_bytes: int = MAX_BODY_BYTES,
    non_number: NonNumber = float,
) -> dict[str, Any]:
    """Return the checked JSON object that a request carries."""
    document = read_json(request, limit_bytes, non_number)
    checker = serializer(data=document)
    if not checker.is_valid():
        raise invalid(checker.errors)
    _check_types(checker, document, "")
    return dict(checker.validated_data)


def _check_types(field: Any, value: Any, path: str) -> None:
    """Refuse JSON of the wrong type. A serializer would take `"no"` for false and `5` for `"5"`."""
    for kind, (types, description) in JSON_TYPES.items():
        if isinstance(field, kind) and value is not None and type(value) not in types:
            raise invalid({path: f"It must be {description}."})
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            is_named = isinstance(field, serializers.Serializer)
            child = field.fields.get(str(key)) if is_named else getattr(field, "child", None)
            _check_types(child, inner, field_path(path, key))


def site_url(request: HttpRequest) -> str:
    return request.build_absolute_uri("/").removesuffix("/")


def api_url(request: HttpRequest) -> str:
    return request.build_absolute_uri(path_of("api:index")).removesuffix("/")
