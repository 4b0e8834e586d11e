"""Writes and reads the results that `bench --save` keeps: the runner's own, one to a line."""

import fcntl
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import zstandard

from contests.files.documents import convert, parse_json
from contests.files.jsonl import read_lines
from contests.folders import ADAPTER_ENTRY, ContractFolder, shipped_names
from runner.edge_cases.report import REPORT_FORMAT, EdgeReport
from runner.errors import InputError
from runner.result import WRONG_ANSWERS, Result, pass_of
from runner.spec import Pass

RESULTS_NAME, EDGE_REPORTS_NAME = "results", "results/edge-cases"
SUFFIXES = PLAIN, COMPRESSED = ".jsonl", ".jsonl.zst"
COMPRESSION_LEVEL = 15
# No import reads a file of this name.
OUTDATED_NAME = "results/outdated.bak"


def result_files(folder: Path) -> list[Path]:
    """Return the files of results in one contract's folder."""
    paths = (p for name in (RESULTS_NAME, EDGE_REPORTS_NAME) for p in folder.glob(f"{name}/*"))
    return sorted(path for path in paths if path.name.endswith(SUFFIXES))


def parse_saved(content: bytes, origin: str) -> Result | EdgeReport:
    """Read a saved line of either kind."""
    document = parse_json(content, origin)
    if isinstance(document, dict) and document.get("format") == REPORT_FORMAT:
        report: EdgeReport = convert(document, EdgeReport, origin)
        return report
    return parse_result(content, origin)


def parse_result(content: bytes, origin: str) -> Result:
    """Check a result, and return it as written: converting would drop keys that its digest has."""
    result: Result = parse_json(content, origin)
    convert(result, Result, origin)
    return result


def saved_pass(saved: Result | EdgeReport) -> Pass:
    return pass_of(saved if saved["format"] == REPORT_FORMAT else saved["protocol"])


def read_saved(folder: Path) -> list[Result | EdgeReport]:
    """Return the readable lines in one contract's folder."""
    saved = []
    for path in result_files(folder):
        for _, line in read_lines(path):
            with suppress(InputError):
                saved.append(parse_saved(line, str(path)))
    return saved


def set_outdated_aside(place: Path, folder: ContractFolder) -> None:
    """Move what an edit to an adapter or the contract has outdated, on any device, out of reach."""
    name, digests = folder.contract.name, {one.problem.digest for one in folder.each_pass()}
    sources = {one.kernel.digest for one in (*folder.entrants, *folder.training_entrants)}
    if name in shipped_names() and place.resolve() != folder.path.resolve():
        # Source that is unknown here may be the current adapter of some other extension.
        return

    def is_outdated(line: bytes) -> bool:
        try:
            saved = parse_saved(line, str(place))
        except InputError:
            return False
        kernel, problem = saved["kernel"], saved["problem"]
        is_adapter = kernel["entry"] == f"{ADAPTER_ENTRY.path}::{ADAPTER_ENTRY.symbol}"
        is_edited = is_adapter and kernel["digest"] not in sources
        return problem["name"] == name and (is_edited or problem["digest"] not in digests)

    for path in result_files(place):
        with _locked(path.parent):
            lines = {line: is_outdated(line) for _, line in read_lines(path)}
            if any(lines.values()):
                with (place / OUTDATED_NAME).open("ab") as outdated:
                    outdated.write(_joined(line for line in lines if lines[line]))
                _replace(path, (line for line in lines if not lines[line]))


def save_results(folder: Path, results: Sequence[Result] | Sequence[EdgeReport]) -> None:
    """Add results of one device and pass to a contract's folder.

    Each replaces only its own earlier one. They are compressed if the folder's other results are.
    """
    device = "-".join(re.findall(r"[a-z0-9]+", results[0]["device"]["name"].lower()))
    device += ".training" * (saved_pass(results[0]) == "training")
    place = folder / (EDGE_REPORTS_NAME if results[0]["format"] == REPORT_FORMAT else RESULTS_NAME)
    try:
        with _locked(place):
            is_compressed = any(path.name.endswith(COMPRESSED) for path in result_files(folder))
            path = place / (device + (COMPRESSED if is_compressed else PLAIN))
            lines = dict(_earlier_lines(path)) if path.exists() else {}
            for result in results:
                lines[_subject(result)] = json.dumps(result, separators=(",", ":")).encode()
            _replace(path, lines.values())
    except OSError as error:
        raise InputError(f"The results cannot be saved in {folder}: {error.strerror}.") from None


def _joined(lines: Iterable[bytes]) -> bytes:
    return b"".join(line.rstrip() + b"\n" for line in lines)


def _replace(path: Path, lines: Iterable[bytes]) -> None:
    content = _joined(lines)
    if path.name.endswith(COMPRESSED):
        content = zstandard.compress(content, COMPRESSION_LEVEL)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two benches may save to one folder at once, as on a machine with two GPUs."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _earlier_lines(path: Path) -> Iterator[tuple[str, bytes]]:
    for number, line in read_lines(path):
        try:
            yield _subject(parse_saved(line, str(path))), line
        except InputError:
            # It is not ours to drop, and an import will name it.
            yield f"line {number}", line


def _subject(result: Result | EdgeReport) -> str:
    """Say what a result is of: its kernel, case, mode and versions.

    A pass must not erase a wrong answer, since a race passes on most days. Nor may a run that
    measured nothing erase a time.
    """
    if result["format"] == REPORT_FORMAT:
        outcomes = [(one["digest"], one["outcome"]) for one in result["edgeCases"]]
        facts: list[object] = [result["kernel"], result["problem"], result["dtype"], outcomes]
        return json.dumps([*facts, result["software"]], sort_keys=True)
    status = result["status"]
    kind = "wrong" if status in WRONG_ANSWERS else "untried" if status == "unsupported" else ""
    facts = [result["kernel"]["digest"], result["problem"]["digest"], result.get("case"), kind]
    versions = [result["software"], result["protocol"]["version"]]
    return json.dumps([*facts, result["protocol"].get("mode"), *versions], sort_keys=True)
