"""Streams the events of a Chrome trace, plain or gzipped, which may be larger than the memory."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from contests.files.text import decode_chunks, decode_text
from runner.errors import InputError
from runner.spec import Json

EVENTS_KEY = "traceEvents"
GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 4 << 20
MAX_VALUE_CHARACTERS = 64 << 20
SPACE = re.compile(r"\s*")


def is_trace(path: Path) -> bool:
    """Tell a trace from a config by its beginning."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        content = file.read(CHUNK_BYTES)
    start = decode_text(content, errors="replace")
    is_list_of_events = start.lstrip().startswith("[") and '"ph"' in start
    return content.startswith(GZIP_MAGIC) or f'"{EVENTS_KEY}"' in start or is_list_of_events


def read_events(path: Path, header: Json) -> Iterator[Any]:
    """Yield each event, and put the trace's other keys into `header`."""
    with path.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == GZIP_MAGIC else open
    # The profiler copies the bytes of names as they are, so they need not be UTF-8.
    with opener(path, "rb") as file:
        chunks = iter(partial(file.read, CHUNK_BYTES), b"")
        stream = _JsonStream(decode_chunks(chunks, str(path), errors="replace"))
        try:
            if stream.peek() == "[":
                yield from (stream.value() for _ in stream.members("[", "]"))
                return
            for _ in stream.members("{", "}"):
                key = str(stream.value())
                stream.take(":")
                if key == EVENTS_KEY:
                    yield from (stream.value() for _ in stream.members("[", "]"))
                else:
                    header[key] = stream.value()
        except (ValueError, RecursionError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"{path} is cut short, or is no trace in JSON: {cause}.") from None


class _JsonStream:
    """Reads one JSON value at a time."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks, self._text, self._position = chunks, "", 0
        # The profiler does not escape control characters.
        self._decode = json.JSONDecoder(strict=False).raw_decode

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each member of an array or an object, for the caller to read it."""
        self.take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self.take(",")
        self.take(closing)

    def peek(self) -> str:
        """Return the next character that is not a space."""
        while True:
            space = SPACE.match(self._text, self._position)
            self._position = space.end() if space else self._position
            if self._position < len(self._text):
                return self._text[self._position]
            if not self._read_more():
                raise EOFError("it ends too soon")

    def take(self, character: str) -> None:
        if self.peek() != character:
            raise ValueError(f"{self.peek()!r} stands where {character!r} should")
        self._position += 1

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._position)
            except json.JSONDecodeError:
                if len(self._text) > MAX_VALUE_CHARACTERS or not self._read_more():
                    raise
            else:
                # A number may go on in the next chunk.
                is_whole = self._text[end : end + 1] not in ".eE"
                if is_whole or not self._read_more():
                    self._position = end
                    return value

    def _read_more(self) -> bool:
        if chunk := next(self._chunks, ""):
            self._text, self._position = self._text[self._position :] + chunk, 0
        return bool(chunk)
