"""Parses Python source, which is never run. Any thread may call it."""

import ast
import warnings

from runner.expressions import PARSER_LOCK

# What the parser raises for broken source, for a NUL, and for source that is nested too deeply.
PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)


def parse_python(source: bytes | str, file_name: str = "<unknown>") -> ast.Module:
    # Warnings, such as those about escapes in strings, are for the file's authors.
    with PARSER_LOCK, warnings.catch_warnings(action="ignore"):
        return ast.parse(source, file_name)  # noqa: TID251
