"""Asks a server where a time that was measured here would rank."""

from authoring.reports import is_inconclusive
from evidence.units import format_duration
from kernelproof.client.api import Api
from kernelproof.client.copies import JsonPart
from kernelproof.client.errors import KernelproofError
from mirror.readers.kernel_folder import MANIFEST_NAME
from mirror.readers.kernel_manifest import KernelFolder
from runner.result import Result


class CohortLeader(JsonPart):
    slug: str
    value_ns: float


class CohortPlace(JsonPart):
    comparison_key: str
    rank: int
    size: int
    tied: bool
    head: CohortLeader | None


class CatalogStanding(JsonPart):
    place: CohortPlace | None
    reason: str | None


def standing_of(api: Api, folder: KernelFolder, result: Result) -> CatalogStanding:
    operation = folder.manifest.problem.operation
    if operation is None:
        return CatalogStanding(None, f"{MANIFEST_NAME} names no catalog's `problem.operation`.")
    if is_inconclusive(result):
        return CatalogStanding(None, "An inconclusive run is kept out of the ranks.")
    if result["flags"]:
        return CatalogStanding(None, "A flagged run is kept out of the ranks.")
    facts = {
        "problem": result["problem"]["digest"],
        "hardware": result["device"]["name"],
        **result["protocol"],
        **(result["score"] or {}),
    }
    try:
        query = {name: str(value) for name, value in facts.items()}
        return api.get_json(CatalogStanding, "operations", operation, "place", **query)
    except KernelproofError as error:
        # The measurement is worth showing without it.
        return CatalogStanding(None, str(error))


def standing_line(standing: CatalogStanding) -> str:
    if (place := standing.place) is None:
        return f"Nothing to rank it against. {standing.reason}"
    line = f"It would {'tie for' if place.tied else 'rank'} #{place.rank} of {place.size}."
    if place.head:
        line += f" The best so far is {place.head.slug}, at {format_duration(place.head.value_ns)}."
    return line
