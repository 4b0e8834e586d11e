"""Gives the words that choose among a contract's cases, as `sliding window` does."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from catalog.indexes import words
from contests.contract import Axis, Contract
from runner.spec import Json

# An option with one of these defaults is off, so its name asks for any other value.
OFF = (0, 1, "none")
# The usual words for the choices of axes that go by others.
CHOICES = {
    "ragged": ("lengths", "mixed"),
    "noncausal": ("mask", "none"),
    "pertoken": ("scales", "token"),
}


class Variant(NamedTuple):
    term: str
    axis: Axis
    # None for any value but the axis's default.
    choice: str | int | None

    def value_in(self, case: Json) -> object:
        return case.get(self.axis.name, self.axis.default)

    def admits(self, case: Json) -> bool:
        value = self.value_in(case)
        return value != self.axis.default if self.choice is None else value == self.choice


def variants_of(contract: Contract) -> list[Variant]:
    return [one for axis in contract.axes for one in _variants(axis)]


def variants_named(contract: Contract, terms: Collection[str]) -> list[Variant]:
    return [one for one in variants_of(contract) if one.term in terms]


def _variants(axis: Axis) -> Iterator[Variant]:
    if axis.opt_in and axis.default in OFF:
        yield Variant("".join(words.terms(axis.name)), axis, None)
    for choice in axis.choices:
        yield Variant("".join(words.terms(str(choice))), axis, choice)
    for term, (name, choice) in CHOICES.items():
        if name == axis.name and choice in axis.choices:
            yield Variant(term, axis, choice)
