"""Builds the answers about reported times: one contract's, and the sum of all."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence

from django.http import HttpRequest

from api.common import parts
from api.common.scope import devices_by_slug, names_of_card
from api.contracts import reads
from api.contracts.dossier import wanted_values
from api.http.errors import not_found
from api.reported import schema
from catalog.contracts import StoredContract, stored_contracts
from catalog.hardware import card_key
from contests.case_text import case_text
from evidence.models import ReportedTable
from evidence.reported.agreement import COMPARED_MODE, Pair, pairs
from evidence.reported.lookup import SOURCE_SLUG, ReportedTime, ReportedTimes, missing_extra
from runner.shell import shell_command
from runner.spec import Json

NOT_IMPORTED = "No reported times are stored. `kernelproof import aiconfigurator` loads them."


def reported_dossier(
    contract: StoredContract, hardware: str, axes: Json, number_format: str = "", limit: int = 500
) -> schema.ReportedDossier:
    """`axes` are checked values for any of the contract's axes."""
    times, claim = ReportedTimes(contract), contract.reported
    card = _card(hardware) if hardware else ""
    found, count = times.find(card, axes, number_format, limit)
    tables, compared = times.tables(number_format="all"), pairs(contract, times, card)
    devices = devices_of(times.tables())
    device = next((one for one in devices if card_key(one["model"]) == card_key(card)), None)
    credits = parts.attributions_of(table.upstream_id for table in tables)
    problem = missing_extra() or (None if tables else NOT_IMPORTED)
    return {
        "contract": contract.name,
        "unavailable": problem if claim else "No published table times this contract.",
        "devices": devices,
        "numberFormat": claim.format if claim else None,
        "formats": sorted({name for one in times.tables(card, "all") for name in one.formats}),
        "differences": claim.differences if claim else [],
        "results": _rows(contract, found, compared, credits[0]["text"]) if found else [],
        "matchingRows": count,
        "focus": _focus(times, device, axes) if device else None,
        "agreement": _agreement(compared),
        "attributions": credits,
    }


def reported_summary() -> schema.ReportedSummary:
    tables = list(ReportedTable.objects.select_related("hardware"))
    counts: Counter[str] = Counter()
    for table in tables:
        counts[table.hardware.model] += table.row_count
    contracts: list[schema.ReportedContract] = []
    compared: list[Pair] = []
    for contract in stored_contracts():
        times = ReportedTimes(contract)
        if times.tables():
            compared += (own := pairs(contract, times))
            contracts.append(
                {
                    "name": contract.name,
                    "title": contract.title,
                    "devices": devices_of(times.tables()),
                    "agreement": _agreement(own),
                }
            )
    return {
        "unavailable": missing_extra() or (None if tables else NOT_IMPORTED),
        "tables": len(tables),
        "rows": sum(table.row_count for table in tables),
        "repeatedRows": sum(table.repeat_count for table in tables),
        "devices": [{**one, "rows": counts[one["model"]]} for one in devices_of(tables)],
        "contracts": contracts,
        "agreement": _agreement(compared),
        "attributions": parts.attributions_of(table.upstream_id for table in tables),
    }


def asked_axes(contract: StoredContract, request: HttpRequest, case: str = "") -> Json:
    """Check the axes that a query gives, in `case` or as parameters of their own."""
    names = [*(axis.name for axis in contract.axes), "dtype"]
    given = [f"{name}={value}" for name in names for value in request.GET.getlist(name) if value]
    return wanted_values(contract, ",".join(filter(None, [case, *given])))


def devices_of(tables: Iterable[ReportedTable]) -> list[schema.ReportedDevice]:
    ids = {table.hardware_id for table in tables}
    devices = sorted(devices_by_slug().items())
    return [{"slug": slug, "model": one.model} for slug, one in devices if one.pk in ids]


def _card(hardware: str) -> str:
    if not (named := names_of_card(hardware) or names_of_card(f"NVIDIA {hardware}")):
        raise not_found("hardware", hardware)
    return named[0].model


def _focus(
    times: ReportedTimes, device: schema.ReportedDevice, axes: Json
) -> schema.ReportedFocus | None:
    card, size = device["model"], times.size_axis
    if (case := times.nearest_case(card, axes)) is None:
        return None
    shape = {name: value for name, value in case.items() if name != size}
    # The size comes last. Only earlier axes narrow a choice, so every shape can be reached.
    order = [
        *(axis.name for axis in times.contract.axes if axis.name != size),
        *filter(None, [size]),
    ]
    return {
        "hardware": device,
        "case": case,
        "choices": {
            name: times.values(name, card, {earlier: case[earlier] for earlier in order[:position]})
            for position, name in enumerate(order)
        },
        "sizeAxis": size,
        "bySize": [*map(reported_point, times.find(card, shape)[0])],
        "byHardware": [*map(reported_point, times.find("", case)[0])],
        "byFormat": [*map(reported_point, times.find(card, case, "all")[0])],
    }


def reported_point(time: ReportedTime) -> schema.ReportedPoint:
    return {
        "evidence": "reported",
        "hardware": time.table.hardware.model,
        "case": time.case,
        "numberFormat": time.format,
        "conditions": time.conditions,
        "engine": time.table.engine,
        "version": time.version,
        "kernel": time.kernel,
        "latencyNs": time.latency_ns,
        "doubts": [{"code": code, "reason": reason} for code, reason in time.doubts.items()],
    }


def _rows(
    contract: StoredContract, found: Sequence[ReportedTime], compared: Sequence[Pair], credit: str
) -> list[schema.ReportedRow]:
    called = reads.kernels_of({time.lineage for time in found if time.lineage})
    digests = {time.adapter.digest for time in found if time.adapter}
    adapters = {kernel.digest: parts.named(kernel) for kernel in reads.kernels(digests, [])}
    rows: list[schema.ReportedRow] = []
    for time in found:
        adapter = time.adapter
        pair = next((one for one in compared if one.reported == time), None)
        rows.append(
            {
                **reported_point(time),
                "source": SOURCE_SLUG,
                "credit": credit,
                "file": time.table.path,
                "repeats": time.repeats,
                "spread": round(time.spread, 3),
                "catalogKernel": called.get(time.lineage),
                "adapter": adapters.get(adapter.digest) if adapter else None,
                "measured": _beside(pair) if pair else None,
                "command": _command(time),
            }
        )
    return rows


def _command(time: ReportedTime) -> str | None:
    if time.contract.reported and time.format != time.contract.reported.format:
        return None
    library, case = time.adapter and time.adapter.library.name, case_text(time.case)
    return shell_command(
        "kernelproof bench", time.contract.name, case=case, library=library, mode=COMPARED_MODE
    )


def _beside(pair: Pair) -> schema.MeasuredBeside:
    return {
        "runId": pair.measured.run_id,
        "mode": COMPARED_MODE,
        "medianNs": pair.measured.time,
        "ratio": round(pair.ratio, 3),
    }


def _agreement(compared: Sequence[Pair]) -> schema.Agreement:
    differences = [abs(pair.ratio - 1) for pair in compared]
    return {
        "pairs": len(differences),
        "within3Percent": sum(one <= 0.03 for one in differences),
        "within10Percent": sum(one <= 0.1 for one in differences),
        "medianDifference": round(statistics.median(differences), 3) if differences else None,
        "largestDifference": round(max(differences), 3) if differences else None,
    }
