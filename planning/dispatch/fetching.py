"""Fetches a contract's dispatch table from a server, with the source of the kernels in it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from contests.contract import BASELINE_LIBRARY
from kernelproof.client.api import Api
from kernelproof.client.copies import Dossier, JsonPart, ServedCode
from kernelproof.client.vendoring import download
from planning.dispatch import schema
from planning.dispatch.libraries import needs_installing
from runner.errors import InputError
from runner.expressions import value_of
from runner.spec import Json


class _BuildOptions(JsonPart):
    binding: str
    compile_options: dict[str, list[str]]


class _ShippedInterface(JsonPart):
    symbol: str
    source_path: str
    entry_options: _BuildOptions


class _ShippedDossier(Dossier, kw_only=True):
    interface: _ShippedInterface


@dataclass(frozen=True)
class ShippedKernel:
    listed: schema.DispatchKernel
    dossier: _ShippedDossier
    code: ServedCode
    files: dict[str, bytes]

    @property
    def slug(self) -> str:
        return self.dossier.implementation.slug

    @property
    def binding(self) -> str:
        return self.dossier.interface.entry_options.binding

    @property
    def is_one_module(self) -> bool:
        return self.binding == "python" and len(self.files) == 1


@dataclass(frozen=True)
class Table:
    served: schema.DispatchTable
    # By mode, with the package's own first. A row's `ranking` has only the package's kernels.
    rows: dict[str, list[schema.DispatchRow]]
    kernels: list[ShippedKernel]
    passed_over: list[schema.PassedOverKernel]

    @property
    def own_rows(self) -> list[schema.DispatchRow]:
        return self.rows[self.served["mode"]]

    @property
    def needs_prepare(self) -> bool:
        """Say whether some winner runs only through `prepare`."""
        listed = {kernel.slug: kernel.listed for kernel in self.kernels}
        conditions = {one["name"]: one["when"] for one in self.served["signature"]["inputs"]}
        return any(
            winner["needsPrepare"]
            or any(value_of(conditions[name] or "1", row["case"]) for name in winner["keeps"])
            for row in self.own_rows
            for winner in [listed[row["ranking"][0]["kernel"]]]
        )


def fetch_served(
    api: Api, contract: str, gpu: str, mode: str, shapes: Sequence[Json] = ({},)
) -> schema.DispatchTable:
    """Keep the cases that have one of the `shapes`. Without a `gpu`, take every device."""
    route = ("contracts", contract, "dispatch")
    served = api.get_json(schema.DispatchTable, *route, hardware=gpu, mode=mode)
    # A choice, such as whether lengths are equal, is the caller's and not the model's.
    choices = {axis["name"] for axis in served["signature"]["axes"] if axis["choices"]}
    wanted = [{item for item in one.items() if item[0] not in choices} for one in shapes]
    served["rows"] = [r for r in served["rows"] if any(one <= r["case"].items() for one in wanted)]
    return served


def fetch_table(
    api: Api, modes: Sequence[schema.DispatchTable], libraries: Collection[str]
) -> Table:
    """Fetch the kernels that need no other `libraries`. The first mode is the package's own."""
    own = modes[0]
    listed = {
        one["slug"]: one
        for served in reversed(modes)
        for one in served["kernels"]
        if not (library := one["library"])
        or not needs_installing(library)
        or library["name"] in libraries
    }
    rows = {
        served["mode"]: [
            kept for row in served["rows"] if (kept := _narrowed(row, listed))["ranking"]
        ]
        for served in modes
    }
    slugs = {pick["kernel"] for some in rows.values() for row in some for pick in row["ranking"]}
    slugs |= {one for one in (own["fallback"], own["gpuFallback"]) if one}
    kernels = [_fetch(api, one) for slug, one in listed.items() if slug in slugs]
    passed_over = {one["kernel"]: one for row in own["rows"] for one in row["passedOver"]}
    return Table(own, rows, kernels, list(passed_over.values()))


def _narrowed(
    row: schema.DispatchRow, listed: Mapping[str, schema.DispatchKernel]
) -> schema.DispatchRow:
    """No call would get further than a kernel of PyTorch's that takes every call."""
    ranking = []
    for pick in (one for one in row["ranking"] if one["kernel"] in listed):
        ranking.append(pick)
        kernel = listed[pick["kernel"]]
        is_baseline = kernel["library"] and kernel["library"]["name"] == BASELINE_LIBRARY
        if is_baseline and not (kernel["needsPrepare"] or kernel["keeps"] or kernel["supports"]):
            break
    return {**row, "ranking": ranking}


def _fetch(api: Api, listed: schema.DispatchKernel) -> ShippedKernel:
    route = ("implementations", listed["slug"])
    dossier = api.get_json(_ShippedDossier, *route, include="source")
    if (code := dossier.source_code) is None:
        raise InputError(f"{listed['slug']} cannot be copied. {dossier.source.unavailable_reason}")
    files = {file.path: download(api, (*route, "source"), file) for file in code.files}
    return ShippedKernel(listed, dossier, code, files)
