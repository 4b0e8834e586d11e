"""Matches a model's module names against a config's names, wildcards and regular expressions.

Anyone may send a config, so its expressions are limited in size, and all share one time limit.
"""

import fnmatch
import math
import re
import time
from collections.abc import Callable, Iterable

import regex

from runner.errors import InputError

MAX_CPU_SECONDS = 2.0
MAX_WILDCARD_CHARACTERS, MAX_EXPRESSION_CHARACTERS = 100_000, 50_000
TOO_SLOW = "The config's names of quantized modules take too long to match. Simplify its patterns."

# Says whether a module's name is meant.
Matcher = Callable[[str], bool]


class Deadline:
    """Counts this thread's CPU time inside `with`, so that a busy machine refuses no config."""

    def __init__(self) -> None:
        self._left_s, self._ends_at_s = MAX_CPU_SECONDS, 0.0

    def __enter__(self) -> None:
        self._ends_at_s = time.thread_time() + self._left_s

    def __exit__(self, *error: object) -> None:
        self._left_s = self._ends_at_s - time.thread_time()

    def seconds_left(self) -> float:
        if (left_s := self._ends_at_s - time.thread_time()) <= 0:
            raise InputError(TOO_SLOW)
        return left_s


def matcher(
    deadline: Deadline,
    *,
    exact: Iterable[str] = (),
    pieces: Iterable[str] = (),
    wildcards: Iterable[str] = (),
    expressions: Iterable[str] = (),
) -> Matcher:
    """A piece is a part of a name between any two dots. An expression matches a name's start."""
    deadline.seconds_left()
    names, parts = set(exact), set(pieces)
    # A range of other characters than ASCII is slow to compile, and is in no module's name.
    wildcards = [one for one in wildcards if one.isascii()]
    if sum(map(len, wildcards)) > MAX_WILDCARD_CHARACTERS:
        raise InputError(TOO_SLOW)
    globs = re.compile("|".join(map(fnmatch.translate, wildcards))) if wildcards else None
    patterns = [_compiled(one, deadline) for one in expressions]

    def matches(name: str) -> bool:
        deadline.seconds_left()
        try:
            return (
                name in names
                or bool(parts and not parts.isdisjoint(_pieces_of(name)))
                or bool(globs and globs.match(name))
                or any(one.match(name, timeout=deadline.seconds_left()) for one in patterns)
            )
        except (TimeoutError, MemoryError):
            raise InputError(TOO_SLOW) from None

    return matches


def _pieces_of(name: str) -> Iterable[str]:
    words = name.split(".")
    return (".".join(words[start:end]) for end in range(len(words) + 1) for start in range(end))


def _compiled(expression: str, deadline: Deadline) -> "regex.Pattern[str]":
    deadline.seconds_left()
    refusal = f"The config's regular expression {expression[:100]!r}"
    # Compiling has no time limit. It writes out a copy for each time that a part must repeat.
    bare = expression.replace(" ", "")
    counts = [int(digits[:9]) + 1 for digits in re.findall(r"\{0*(\d+)", bare)]
    copies = math.prod(counts) * 2 ** bare.count(")+")
    is_plain = expression.isascii() and expression.isprintable() and "\\u" not in bare.lower()
    if len(expression) * copies > MAX_EXPRESSION_CHARACTERS or not is_plain:
        raise InputError(f"{refusal} is too large, or has a character that no module's name has.")
    try:
        # Loaders read it with `re`, which also refuses the recursion that `regex` would take.
        re.compile(expression)
        return regex.compile(expression, cache_pattern=False)
    except (re.error, regex.error, RecursionError, OverflowError, ValueError) as error:
        raise InputError(f"{refusal} cannot be read: {error}") from None
