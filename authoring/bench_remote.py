"""Has a server's workers run a bench, and reads a bench's dossier as the rows of `bench`."""

import time
from collections.abc import Callable, Sequence

from api.benches.schema import Bench, BenchedRun
from authoring.bench_report import absent_rows, ranked, result_row
from authoring.edge_report import edge_rows
from kernelproof.client.api import Api
from runner.errors import InputError
from runner.result import of_pass
from runner.spec import Json, Mode, Pass

POLL_INTERVAL_S = 1


def ask(
    api: Api,
    contract: str,
    cases: list[Json],
    modes: Sequence[Mode],
    device_kind: str,
    gpu: str,
    pass_name: Pass = "forward",
) -> Bench:
    body = {"cases": cases, "modes": modes, "device": device_kind, "gpu": gpu, **of_pass(pass_name)}
    return api.post_json(Bench, body, "contracts", contract, "benches")


def follow(api: Api, bench: Bench, on_step: Callable[[str], None]) -> Bench:
    """Return the finished bench. Interrupting the wait leaves its job as it is."""
    while bench["state"] in ("queued", "running"):
        on_step(f"{', '.join(bench['contracts'])}: {bench['detail']}")
        time.sleep(POLL_INTERVAL_S)
        bench = api.get_json(Bench, "benches", bench["id"])
    if bench["state"] == "failed":
        raise InputError(f"The job {bench['id']} ended without results: {bench['detail']}")
    return bench


def bench_rows(bench: Bench) -> list[Json]:
    """Return the rows that a local `bench` would, with the id of each stored run."""
    rows: list[Json] = [
        result_row(run["contract"], run["kernel"], run["library"], run["result"])
        | {"runId": run["runId"]}
        | (_verdict(run) if run["status"] != run["result"]["status"] else {})
        for run in bench["runs"]
    ]
    for one in bench["absent"]:
        kernel = (one["contract"], one["kernel"], one["library"])
        absent = absent_rows(*kernel, one["cases"], bench["modes"], one["reason"], bench["pass"])
        rows += [row | {"runId": None} for row in absent]
    for row in rows:
        # PostgreSQL has sorted a stored case's keys, and the dossier's are in the contract's order.
        row["case"] = bench["cases"][bench["cases"].index(row["case"])]
    return [
        row
        for name in bench["contracts"]
        for row in ranked([row for row in rows if row["contract"] == name], bench["cases"])
    ]


def bench_edge_rows(bench: Bench) -> list[Json]:
    tried = bench["edgeReports"]
    return [row for one in tried for row in edge_rows(one["kernel"], one["library"], one["report"])]


def _verdict(run: BenchedRun) -> Json:
    return {"status": run["status"], "reason": run["reason"]}
