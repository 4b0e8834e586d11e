"""KernelIndex's catalog export: JSON Lines of `{"table", "row"}`, usually under zstd."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from catalog.errors import InputError
from mirror import git
from mirror.readers.kernelindex.export import Export
from mirror.readers.kernelindex.implementations import CatalogReader
from mirror.readers.kernelindex.runs import read_evidence
from mirror.records import Item


@contextmanager
def open_export(location: str | None, on_step: Callable[[str], None]) -> Iterator[Iterator[Item]]:
    """The whole file is checked before the first record, so a bad one never locks the catalog."""
    if location is None or git.is_url(location):
        raise InputError("Give the path of a downloaded KernelIndex export (.jsonl or .jsonl.zst).")
    with Export(Path(location), on_step) as export:
        yield _items(export)


def _items(export: Export) -> Iterator[Item]:
    yield from CatalogReader(export).read()
    yield from read_evidence(export)
    yield from export.left_out()
