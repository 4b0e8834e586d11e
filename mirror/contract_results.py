"""Reads what `bench --save` wrote: runs, which are never more than reproducible, and edge cases."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from catalog import models
from catalog.contracts import case_workload
from contests.contract import Adapter, Contract
from contests.files.jsonl import read_lines
from contests.saved import parse_saved, saved_pass
from evidence.measuring import recording
from evidence.models import ResultFile
from mirror.publish.records import Item, Link, Record, Skip
from mirror.submissions.results import check_storable
from runner.edge_cases.report import REPORT_FORMAT, EdgeReport
from runner.errors import InputError
from runner.result import Result


def result_items(
    contracts: Mapping[str, Contract], paths: list[Path], *, is_ours: bool
) -> Iterator[Item]:
    """Each result names its contract, so a file may have any name and lie anywhere."""
    for path in paths:
        for number, line in read_lines(path):
            origin = f"{Path(*path.parts[-3:])}:{number}"
            try:
                result = parse_saved(line, origin)
                if not is_ours:
                    check_storable(result)
                if (contract := contracts.get(name := result["problem"]["name"])) is None:
                    raise InputError(
                        f"There is no contract {name!r} here. Import its folder first."
                    )
                contract = contract.in_pass(saved_pass(result))
                adapter = _adapter_of(contract, result)
                if result["format"] == REPORT_FORMAT:
                    contract.checked_values({"dtype": result["dtype"]})
                    yield from _edge_records(result, adapter, origin)
                    continue
                workload = case_workload(contract, contract.case(result.get("case", {})))
            except InputError as error:
                yield Skip(origin, str(error))
            else:
                operation = Link("digest", workload.manifest["spec"]["operationSpecDigest"])
                yield Record(workload, origin, {"operation": operation})
                yield from _run_records(result, adapter, workload, origin)


def contract_names(paths: list[Path]) -> Iterator[str]:
    """Yield the contract that each readable result is for."""
    for path in paths:
        for _, line in read_lines(path):
            with suppress(InputError):
                yield parse_saved(line, str(path))["problem"]["name"]


def _adapter_of(contract: Contract, result: Result | EdgeReport) -> Adapter:
    if result["problem"]["digest"] != contract.problem_digest:
        raise InputError("The result is for another revision of the contract.")
    same = [one for one in contract.adapters if one.source_digest == result["kernel"]["digest"]]
    if not same:
        raise InputError("The result is for other source than any adapter's.")
    # Two libraries' adapters may have the same text.
    return min(
        same, key=lambda one: one.library.package not in result["software"].get("packages", {})
    )


def _edge_records(report: EdgeReport, adapter: Adapter, origin: str) -> Iterator[Record]:
    hardware = recording.hardware_row(report)
    yield Record(hardware, origin)
    links = {
        "implementation": Link("digest", adapter.digest),
        "hardware": Link("model", hardware.model),
    }
    yield Record(recording.edge_report_row(report, adapter.digest), origin, links)


def _run_records(
    result: Result, adapter: Adapter, workload: models.Workload, origin: str
) -> Iterator[Record]:
    hardware, cohort = recording.hardware_row(result), recording.cohort_row(result, workload)
    run = recording.run_row(result, adapter.digest, workload)
    yield Record(hardware, origin)
    subject = {
        "workload": Link("digest", workload.digest),
        "hardware": Link("model", hardware.model),
    }
    yield Record(cohort, origin, subject)
    links = {
        "implementation": Link("digest", adapter.digest),
        "cohort": Link("key", cohort.key),
        "upstream": Link("slug", recording.OUR_SLUG),
    }
    yield Record(run, origin, links)
    yield Record(ResultFile(document=result), origin, {"run": Link("digest", run.digest)})
