"""The process that holds one job from outside its sandbox: limits, telemetry and clean-up."""

import os
import signal
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import cast

from runner.backends import BACKENDS
from runner.backends.nvml import Sensors
from runner.backends.telemetry import Watcher, disturbances
from runner.device_use import room_locks
from runner.job import EDGE_CASES, RunnerJob, kernel_role
from runner.judge import main as judge
from runner.judge.failures import KILLED, excuse_full_gpu, is_shortage
from runner.judge.witness import RemoteWitness, start_witness
from runner.probe import software
from runner.result import (
    HARNESS,
    PROTOCOL_VERSION,
    RESULT_FORMAT,
    RESULT_VERSION,
    Ceilings,
    Device,
    Protocol,
    Result,
    Telemetry,
    blames_kernel,
)
from runner.sandbox.channel import Channel, ChannelClosed
from runner.sandbox.compile_cache import BUILT_STATUSES, CUT_OFF_STATUSES
from runner.sandbox.namespaces import Sandbox
from runner.sandbox.processes import descendants, fork_with_channel
from runner.sandbox.usage import ResourceUsage
from runner.spec import Json, Limits, Mode

LOOK_INTERVAL_S = 0.1
MAX_FINDINGS_BYTES = 32 << 20


def run_job(request: Json, client: Channel) -> Json:
    """Return a list of results for each of the job's kernels, and whether the job ran short."""
    started_at, start = datetime.now(UTC), time.monotonic()
    job, limits = RunnerJob.from_json(request["job"]), Limits(**request["limits"])
    is_watched = job.device["kind"] == "cuda" and job.purpose.is_ranked
    witness = start_witness(job.device) if is_watched else None
    staging, hidden = Path(request["staging"]), tuple(request["hidden"])
    sandbox = Sandbox(staging, limits, hidden, request["sandboxed"], request["caches"])
    sandbox.open()
    # The judge waits to be told to start, so that the watcher first sees who else uses the GPU.
    main = partial(_judge_when_told, sandbox, job)
    judge_pid, channel = fork_with_channel(main, MAX_FINDINGS_BYTES)
    # What the judge has told of the call in hand. Out here it outlives every process of the job.
    clues: Json = {}
    findings: Json = {}
    usage = ResourceUsage(limits, spares_job=job.purpose.has_rivals)
    try:
        watcher = Watcher(job.device["uuid"], witness and witness[0]) if is_watched else None
        with room_locks(job.device, is_wanted=job.purpose == EDGE_CASES) as locks:
            witness_fds = [witness[1].connection.fileno()] if witness else []
            channel.send({"hasWitness": bool(witness)}, [*locks, *witness_fds])
        findings = _follow(judge_pid, channel, client, usage, watcher, clues)
        findings = clues.pop("verdict", findings)
    finally:
        # Sandboxed, the judge's death ends every process of the job, and is reported last.
        for pid in [judge_pid] if sandbox.enabled else descendants(judge_pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        os.waitpid(judge_pid, 0)
        if witness:
            # The witness must release the GPU's counters before the next job asks for them.
            witness[1].close()
            os.waitpid(witness[0], 0)
        if findings and findings.get("status", "passed") in BUILT_STATUSES:
            cells = findings.get("cells", [])
            cut_off = {
                c["kernel"] for c in cells if c["status"] in CUT_OFF_STATUSES or _was_killed(c)
            }
            for position in set(range(len(job.kernels))) - cut_off:
                sandbox.keep_cache(kernel_role(position))
        sandbox.close()
    # Every process of the job has ended, so what is still in use is not its own.
    foreign_bytes = _used_memory_bytes(job.device)
    common = {
        "problem": request["problemIdentity"],
        "isolation": "namespaces" if sandbox.enabled else "none",
        "startedAt": started_at.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "wallSeconds": round(time.monotonic() - start, 2),
    }
    results: list[list[Result]] = [[] for _ in job.kernels]
    ran_short = usage.has_killed or usage.was_crowded
    for found in _cells(job, findings):
        ran_short |= is_shortage(found)
        if usage.has_killed and _was_killed(found):
            found |= usage.memory_failure
        cell = excuse_full_gpu(found, foreign_bytes, job.device["memoryBytes"] or 0)
        position, case, mode = cell.pop("kernel"), cell.pop("case"), cell.pop("mode")
        if case is not None:
            cell["case"] = job.problem.benchmarks[case].args
        telemetry = watcher.telemetry(case) if watcher else None
        identity = {"kernel": request["kernelIdentities"][position]}
        results[position].append(_result(job.device, mode, telemetry, common | identity | cell))
        if job.problem.pass_name == "training":
            results[position][-1]["protocol"]["pass"] = "training"
    return {"results": results, "clues": clues, "ranShort": ran_short}


def _was_killed(cell: Json) -> bool:
    return KILLED in (cell.get("reason") or "")


def _used_memory_bytes(device: Device) -> int:
    return Sensors(device["uuid"]).used_memory_bytes() if device["kind"] == "cuda" else 0


def _cells(job: RunnerJob, findings: Json) -> list[Json]:
    """List the findings by kernel, case and mode. A failure of the whole job goes to each."""
    if not job.purpose.has_rivals:
        return [{"kernel": 0, "case": None, "mode": job.modes[0], **findings}]
    if "cells" in findings:
        return list(findings["cells"])
    if blames_kernel(findings["status"]):
        # No one rival is to blame for a failure of the whole job.
        findings = {"status": "unsupported", "reason": findings["reason"]}
    return [
        {"kernel": position, "case": case, "mode": mode, **findings}
        for position, kernel in enumerate(job.kernels)
        for case, mode in kernel.cells
    ]


def _result(device: Device, mode: Mode, telemetry: Telemetry | None, known: Json) -> Result:
    backend = BACKENDS[device["kind"]]
    protocol = Protocol(
        harness=HARNESS,
        version=PROTOCOL_VERSION,
        timer=backend.timer if mode == "device" else backend.loop_timer,
        cache=backend.cache,
        precision=known.pop("precision", "unknown"),
        mode=mode,
    )
    defaults = {
        "format": RESULT_FORMAT,
        "version": RESULT_VERSION,
        "status": known["status"],
        "reason": None,
        "failedCase": None,
        "log": "",
        "protocol": protocol,
        "device": device,
        "software": software(),
        "checks": [],
        "flags": [],
        "ceilings": Ceilings(bytesPerSecond=None, flopsPerSecond=None),
        "telemetry": telemetry,
        "score": None,
        "cases": [],
    }
    result = cast(Result, defaults | known)
    if telemetry and result["status"] == "passed":
        result["flags"] += disturbances(telemetry)
    return result


def _judge_when_told(sandbox: Sandbox, job: RunnerJob, monitor: Channel) -> None:
    if monitor.receive()["hasWitness"]:
        witness = RemoteWitness(Channel(socket.socket(fileno=monitor.received_fds.pop())))
    else:
        witness = RemoteWitness(None, "Only a GPU has counters that a witness can read.")
    judge.main(sandbox, job, monitor, witness, [*monitor.received_fds])


def _follow(
    judge_pid: int,
    channel: Channel,
    client: Channel,
    usage: ResourceUsage,
    watcher: Watcher | None,
    clues: Json,
) -> Json:
    """Relay progress until the judge has its findings or the job passes a limit."""
    job_s = usage.limits.job_s
    deadline, next_look = time.monotonic() + job_s, 0.0
    sampled: int | None = None
    while time.monotonic() < deadline:
        try:
            message = channel.poll(int(LOOK_INTERVAL_S * 1000))
        except ChannelClosed:
            if "verdict" in clues:
                return cast(Json, clues["verdict"])
            if usage.spares_job and (usage.has_killed or usage.was_crowded):
                return {"status": "unsupported", "reason": "The job ran out of memory or threads."}
            raise RuntimeError("the judge stopped without a verdict") from None
        match message:
            case {"findings": dict(findings)}:
                return findings
            case {"step": step, "sampled": sampled}:
                if sampled is None:
                    client.send({"step": step})
            case {"rivalSeconds": waited_s}:
                deadline += waited_s
            case dict():
                clues |= message
        # A client that hangs up cancels the job.
        client.poll(0)
        if time.monotonic() >= next_look:
            next_look = time.monotonic() + LOOK_INTERVAL_S
            job = descendants(judge_pid)
            if failure := usage.enforce(job):
                return failure
            if watcher and sampled is not None:
                watcher.sample(job, sampled)
    return {"status": "timeout", "reason": f"The job ran for more than {job_s:g} s."}
