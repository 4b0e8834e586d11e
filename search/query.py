"""Defines what a search asks for: words, filters and sizes."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from runner.spec import Pass

KEYS = (
    *("op", "family", "model", "gpu", "arch", "dtype", "shape", "language", "framework"),
    *("author", "trust", "license", "source", "installable", "mode", "edge", "memory"),
)
UNBOUNDED = 2**53
# As the value of `memory:`, this orders kernels by their peak memory and not by their time.
LEAST = "least"
LEADING_WORDS = {"on", "for", "in", "with", "under", "a", "an", "that", "i", "we", "may", "can"}


@dataclass(frozen=True)
class SearchFilter:
    key: str
    value: str
    is_negated: bool = False
    # Written as `key:value`. A word in a sentence limits the results within an operation as
    # strictly, but only prefers the operations that have such results.
    is_strict: bool = True

    def __str__(self) -> str:
        value = f'"{self.value}"' if " " in self.value else self.value
        return f"{'-' * self.is_negated}{self.key}:{value}"


@dataclass(frozen=True)
class SizeRange:
    """The sizes from `low` to `high`, of one axis or of any."""

    axis: str | None
    low: int
    high: int
    is_negated: bool = False

    def admits(self, size: int) -> bool:
        return (self.low <= size <= self.high) != self.is_negated

    def doublings_from(self, size: int) -> float:
        nearest = min(max(size, self.low), self.high)
        return abs(math.log2(max(size, 1) / max(nearest, 1)))

    @property
    def is_bounded(self) -> bool:
        return self.high < UNBOUNDED

    @property
    def bounds(self) -> str:
        if self.low == self.high:
            return f"{'!=' if self.is_negated else '='}{self.low}"
        if self.high == UNBOUNDED or self.low == 0:
            return f">={self.low}" if self.high == UNBOUNDED else f"<={self.high}"
        return f"{'!=' if self.is_negated else '='}{self.low}..{self.high}"

    def __str__(self) -> str:
        return f"{self.axis}{self.bounds}" if self.axis else self.bounds.removeprefix("=")


@dataclass
class Query:
    # What the grammar leaves, as typed: the words for an operation, and names.
    words: list[str] = field(default_factory=list)
    excluded_words: list[str] = field(default_factory=list)
    filters: list[SearchFilter] = field(default_factory=list)
    sizes: list[SizeRange] = field(default_factory=list)
    code: str | None = None
    # `forward`, `backward` or `full`, for an operation that was timed in each.
    timed_pass: str | None = None
    # The terms that an answer must have. One may choose among a contract's cases.
    required_terms: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    # The whole text in order, each part with the filters that it means.
    phrases: list[tuple[str, list[SearchFilter]]] = field(default_factory=list)

    def on(self, key: str) -> list[SearchFilter]:
        return [one for one in self.filters if one.key == key]

    def wanted(self, key: str) -> list[str]:
        """Return the values of a key that are asked for, leaving out the negated ones."""
        return [one.value for one in self.on(key) if not one.is_negated]

    @property
    def contract_pass(self) -> Pass:
        """Return the pass from which a contract answers. A backward needs its forward."""
        return "training" if self.timed_pass in ("backward", "full") else "forward"

    @property
    def wants_least_memory(self) -> bool:
        return LEAST in self.wanted("memory")

    def with_defaults(self, other: "Query") -> "Query":
        """Add the other's filters and pass, where this one says nothing of them."""
        added = [one for one in other.filters if not self.on(one.key)]
        timed_pass = self.timed_pass or other.timed_pass
        return replace(self, filters=[*self.filters, *added], timed_pass=timed_pass)

    def strict(self) -> "Query":
        return Query(filters=[one for one in self.filters if one.is_strict])

    def without_phrase(self, place: int) -> str:
        """Return the text less one phrase, and less the words that led up to it."""
        texts = [text for text, _ in self.phrases]
        before = texts[:place]
        while before and before[-1].lower() in LEADING_WORDS:
            before.pop()
        return " ".join([*before, *texts[place + 1 :]])

    def __str__(self) -> str:
        parts = [
            *self.words,
            *(f"-{word}" for word in self.excluded_words),
            *([f'code:"{self.code}"'] if self.code else []),
            *map(str, self.sizes),
            *map(str, self.filters),
        ]
        return " ".join(parts)


def passes(filters: list[SearchFilter], holds: Iterable[bool]) -> bool:
    """Say whether one key's filters pass: one wanted value holds, and no negated value does."""
    verdicts = list(zip(filters, holds, strict=True))
    wanted = [does for one, does in verdicts if not one.is_negated]
    return (any(wanted) or not wanted) and not any(d for one, d in verdicts if one.is_negated)


def dimensions(shape: str) -> list[int]:
    return [int(size) for size in shape.split("x") if size.isdecimal()]


def has_dimensions(sizes: Iterable[int], shape: str) -> bool:
    return bool(dimensions(shape)) and Counter(dimensions(shape)) <= Counter(sizes)
