"""The one way to an implementation's bytes, and the rule for who may have them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from catalog.models import Implementation, is_mirrored, read_blobs
from runner.spec import Entry, Kernel

LICENSE_TEXTS = Path(__file__).with_name("license_texts")


@dataclass(frozen=True)
class Source:
    implementation: Implementation
    digests: dict[str, str]
    files: dict[str, bytes]

    @classmethod
    def of(cls, implementation: Implementation) -> "Source":
        digests = {file.path: file.digest for file in implementation.files.all()}
        return cls(implementation, digests, read_blobs(digests))

    @property
    def main_path(self) -> str:
        entry_path = self.implementation.entry_path
        return entry_path if entry_path in self.digests else next(iter(self.digests))

    @property
    def why_not_mirrored(self) -> str | None:
        if not self.digests:
            return "Its publisher did not release the source."
        if len(self.files) < len(self.digests):
            return "Its source is not mirrored here yet. `kernelproof mirror` adds it by digest."
        return None

    @property
    def why_not_served(self) -> str | None:
        if self.digests and self.implementation.terms_id is None:
            return "No known terms allow us to redistribute its source."
        return self.why_not_mirrored

    def for_runner(self) -> Kernel:
        entry = Entry(self.main_path, self.implementation.entry_symbol or Entry.symbol)
        return Kernel(self.files, entry)


def served_implementation_ids(among: Iterable[int]) -> set[int]:
    """Those for which `Source.why_not_served` is None, in one query."""
    served = Implementation.objects.filter(is_mirrored(), pk__in=set(among)).exclude(terms=None)
    return set(served.values_list("pk", flat=True))


def as_text(content: bytes) -> str:
    """For display only. The bytes themselves are never normalised."""
    return content.decode(errors="replace")


def split_lines(text: str) -> list[str]:
    """Lines with their ends, as git counts them: `str.splitlines` also breaks at form feeds."""
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + [rest] * bool(rest)


def license_text(license_id: str) -> str | None:
    texts = {path.stem: path for path in LICENSE_TEXTS.iterdir()}
    return texts[license_id].read_text() if license_id in texts else None
