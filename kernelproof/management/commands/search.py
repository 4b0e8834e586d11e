"""Finds kernels by a sentence or by filters. “My GPU” means this machine's."""

import re
import subprocess
from collections.abc import Iterator

from django.core.management.base import CommandParser

from evidence.units import format_peak_memory, format_value, plural
from kernelproof.client.api import Api
from kernelproof.management import base
from runner.errors import InputError
from runner.spec import Json

OWN_GPU = re.compile(r"\bmy (gpu|card)\b", re.IGNORECASE)
PICKS = {"bestEligible": "Fastest", "bestVerified": "Verified", "bestDeployable": "To ship"}


class Command(base.Command):
    group = base.Group.FIND
    prepares_home = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("words", nargs="+", metavar="QUERY")
        base.add_api_argument(parser)
        parser.add_argument("--limit", default="10", help="How many operations to list.")

    def run(self, options: Json) -> None:
        text = " ".join(options["words"]).encode(errors="replace").decode()
        if OWN_GPU.search(text) and (gpu := _local_gpu()):
            text = OWN_GPU.sub(lambda _: gpu, text)
        with Api(options["api"]) as api:
            answer = api.get_json(dict, "search", q=text, limit=options["limit"])
        try:
            lines = list(_lines(answer, api.public_url.removesuffix("/api/v1")))
        except (LookupError, TypeError) as error:
            raise InputError(f"{api.public_url} does not answer as Kernelproof: {error}") from None
        self.report(answer, lines)


def _local_gpu() -> str | None:
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip().partition("\n")[0]


def _lines(answer: Json, site_url: str) -> Iterator[str]:
    yield f"Read as: {answer['interpretation']}"
    yield from answer["hints"]
    for model in answer["models"]:
        yield f"The plan of {model['name']}: {site_url}/models/{model['slug']}"
    picks: dict[str, tuple[Json, list[str]]] = {}
    for key, label in PICKS.items():
        if row := answer[key]:
            said = "Fits" if key == "bestEligible" and not row["rivals"]["beaten"] else label
            if key == "bestEligible" and answer["orderedBy"] == "memory":
                said = "Least memory"
            picks.setdefault(row["runId"] + row["workloadSummary"], (row, []))[1].append(said)
    for row, labels in picks.values():
        yield from ("", *_offer(", ".join(labels), row))
    if reported := answer.get("reported"):
        yield from _reported(reported, site_url)
    if nearest := answer["nearest"]:
        yield "\nNo eligible kernel was measured on exactly this case."
        for row in nearest["cases"][:3]:
            yield from _offer("Nearest", row)
    if lacking := answer.get("toMeasure"):
        yield f"\nTo measure the libraries of {lacking['contract']['name']} as you asked:"
        yield f"  On your GPU: {lacking['command']}"
        if lacking["formPath"]:
            yield f"  On the server's: {lacking['workersCommand']}"
            yield f"  Or at {site_url}{lacking['formPath']}"
    for row in answer["excluded"][:3]:
        reasons = " ".join(reason["reason"] for reason in row["reasons"])
        yield f"\nPassed over: #{row['rank']} {row['implementation']['slug']}. {reasons}"
    for row in (*answer["implementations"], *answer["groups"]["supportedUnmeasured"][:3]):
        mark = "" if row in answer["implementations"] else "Not measured: "
        yield f"\n{mark}{row['implementation']['slug']}, {_licence(row)}"
        yield from filter(None, [row["command"] and f"  {row['command']}"])
    for hit in answer["sourceMatches"]:
        yield f"\n{hit['implementation']['slug']}: {hit['path']}"
        yield from (f"{line['number']:>6}  {line['text']}" for line in hit["lines"])
    noun = "other operation" if answer["mode"] == "none" and answer["matches"] else "operation"
    yield f"\n{plural(answer['matchCount'], noun)}{':' * bool(answer['matches'])}"
    for match in answer["matches"]:
        note = match.get("differs") or plural(match["match"]["matching"], "fitting run")
        yield f"  {match['slug']}  ({note})"
    yield from (f"Data from {credit['text']}" for credit in answer["attributions"])


def _reported(reported: Json, site_url: str) -> Iterator[str]:
    yield f"\nReported: {reported['contract']['name']} on {reported['hardware']['model']}"
    yield f"  {reported['summary']}"
    for row in reported["results"]:
        conditions = (f"{name}={value}" for name, value in row["conditions"].items())
        kernel = ", ".join([f"{row['engine']} {row['version']}", row["kernel"], *conditions])
        yield f"  {format_value(row['latencyNs'], 'ns'):>9}  {kernel}"
        yield from (f"{'':13}In doubt: {doubt['reason']}" for doubt in row["doubts"])
    yield from (f"  {sentence}" for sentence in reported["differences"])
    yield f"  {site_url}{reported['pagePath']}"


def _licence(row: Json) -> str:
    return f"licence {row['license']['concluded'] or 'unknown'}"


def _offer(label: str, row: Json) -> Iterator[str]:
    time = format_value(row["primary"]["value"], row["primary"]["unit"])
    yield f"{label}: {row['implementation']['slug']}"
    if row.get("peakBytes") is not None:
        time += f" and {format_peak_memory(row['peakBytes'])}"
    yield f"  {time} on {row['hardware']['model']}, {row['workloadSummary']}"
    yield f"  {row['evidence']}, #{row['rank']} of {row['cohortSize']}, {_licence(row)}"
    if "summary" in row:
        sentences = filter(None, (row["summary"], row["limitsSummary"], *row["warnings"]))
        yield from (f"  {sentence}" for sentence in sentences)
    for miss in row["mismatches"]:
        yield f"  {miss['field']}: asked for {miss['requested']}, measured {miss['observed']}"
    yield f"  {row['command'] or ' '.join(row['notDeployableBecause'])}"
