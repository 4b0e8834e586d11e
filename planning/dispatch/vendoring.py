"""Decides what goes into the package of a model, or of one contract, and writes it."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelproof.client.api import Api
from planning.dispatch import schema
from planning.dispatch.fetching import fetch_served, fetch_table
from planning.dispatch.libraries import LibraryChoice, Timed, Work, choose_libraries
from planning.dispatch.package import write_package
from runner.errors import InputError
from runner.spec import Json


def vendor_contract(
    api: Api, name: str, gpu: str, mode: str, folder: Path, asked: Collection[str]
) -> Json:
    """With no model to weigh them by, each case counts as a step: with `prepare`, and without."""
    served = fetch_served(api, name, gpu, mode)
    kernels = {one["slug"]: one for one in served["kernels"]}
    steps = []
    for row in served["rows"]:
        plain = [one for one in row["ranking"] if not kernels[one["kernel"]]["needsPrepare"]]
        for picks in (row["ranking"], plain):
            timed = [Timed(kernels[one["kernel"]]["library"], one["medianNs"]) for one in picks]
            steps.append([Work(1, timed)])
    return _write(api, [[served]], choose_libraries(steps, asked), folder, asked)


def vendor_model(api: Api, plan: Mapping[str, Any], folder: Path, asked: Collection[str]) -> Json:
    """Write a package that serves both phases, at any batch and context."""
    if not plan["hardware"]:
        raise InputError(f"Nothing is measured on {plan['gpu'] or 'any GPU'}. Add --measure.")
    if not plan["shapes"]:
        raise InputError("No contract performs any of these operations, so there is no package.")
    # `apply` needs the winners of eager mode too, for a model that is not compiled.
    gpu, modes = plan["hardware"]["slug"], dict.fromkeys([plan["mode"], "eager"])
    served = [
        [fetch_served(api, name, gpu, mode, _with_unpaged(shapes)) for mode in modes]
        for name, shapes in plan["shapes"].items()
    ]
    return _write(api, served, plan["libraries"], folder, asked)


def _with_unpaged(shapes: Sequence[Json]) -> list[Json]:
    """Add those under which `apply` reads the cache of `transformers`, which has no pages."""
    paged = [one for one in shapes if {"q_heads", "kv_heads", "page_size"} <= one.keys()]
    groups = [(one, one["q_heads"] // one["kv_heads"]) for one in paged]
    return [*shapes, *(one | {"q_heads": n, "kv_heads": 1, "page_size": 1} for one, n in groups)]


def _write(
    api: Api,
    served: Sequence[Sequence[schema.DispatchTable]],
    libraries: Sequence[LibraryChoice],
    folder: Path,
    asked: Collection[str],
) -> Json:
    """`served` has each contract's tables, with that of the package's mode first."""
    kernels = (one for modes in served for table in modes for one in table["kernels"])
    known = {library["name"] for one in kernels if (library := one["library"])}
    if unknown := {*asked} - known:
        names = ", ".join(sorted(known)) or "none"
        raise InputError(f"{min(unknown)} has no kernel for this package. These have: {names}.")
    taken = {*asked, *(one["name"] for one in libraries if one["taken"])}
    tables = [fetch_table(api, modes, taken) for modes in served]
    return write_package(folder, tables, libraries, api.public_url)
