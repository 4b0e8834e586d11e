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
from runner.job import Job, kernel_role
from runner.judge import main as judge
from runner.judge.failures import excuse_full_gpu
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
from runner.sandbox.processes import descendants, fork_with_channel, uses_more_than
from runner.spec import Json, Limits, Mode

LOOK_INTERVAL_S = 0.1
MAX_FINDINGS_BYTES = 32 << 20


def run_job(request: Json, client: Channel) -> Json:
    """Return a list of results for each of the job's kernels."""
    started_at, start = datetime.now(UTC), time.monotonic()
    job, limits = Job.from_json(request["job"]), Limits(**request["limits"])
    is_watched = job.device["kind"] == "cuda" and job.is_ranked
    witness = start_witness(job.device) if is_watched else None
    staging, hidden = Path(request["staging"]), tuple(request["hidden"])
    sandbox = Sandbox(staging, limits, hidden, request["sandboxed"], request["caches"])
    sandbox.open()
    # The judge waits for the word, so that the watcher first sees who else uses the GPU.
    main = partial(_judge_when_told, sandbox, job)
    judge_pid, channel = fork_with_channel(main, MAX_FINDINGS_BYTES)
    # What the judge has told of the call in hand. Out here it outlives every process of the job.
    clues: Json = {}
    findings: Json = {}
    try:
        watcher = Watcher(job.device["uuid"], witness and witness[0]) if is_watched else None
        channel.send({}, [witness[1].connection.fileno()] if witness else [])
        findings = _follow(judge_pid, channel, client, limits, watcher, clues)
        findings = clues.pop("verdict", findings)
    finally:
        # Sandboxed, the judge's death ends every process of the job, and is reported last.
        for pid in [judge_pid] if sandbox.enabled else descendants(judge_pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        os.waitpid(judge_pid, 0)
        if witness:
            # It gives the counters back before the next job asks for them.
            witness[1].close()
            os.waitpid(witness[0], 0)
        if findings and findings.get("status", "passed") in BUILT_STATUSES:
            cells = findings.get("cells", [])
            cut_off = {cell["kernel"] for cell in cells if cell["status"] in CUT_OFF_STATUSES}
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
    for found in _cells(job, findings):
        cell = excuse_full_gpu(found, foreign_bytes, job.device["memoryBytes"] or 0)
        position, case, mode = cell.pop("kernel"), cell.pop("case"), cell.pop("mode")
        if case is not None:
            cell["case"] = job.problem.benchmarks[case].args
        telemetry = watcher.telemetry(case) if watcher else None
        identity = {"kernel": request["kernelIdentities"][position]}
        results[position].append(_result(job.device, mode, telemetry, common | identity | cell))
    return {"results": results, "clues": clues}


def _used_memory_bytes(device: Device) -> int:
    return Sensors(device["uuid"]).used_memory_bytes() if device["kind"] == "cuda" else 0


def _cells(job: Job, findings: Json) -> list[Json]:
    """A failure of the whole job stands for each of its cells."""
    if job.purpose != "rivals":
        return [{"kernel": 0, "case": None, "mode": job.modes[0], **findings}]
    if "cells" in findings:
        return list(findings["cells"])
    if blames_kernel(findings["status"]):
        # A limit on the job cannot be laid at any one rival's door.
        findings = {"status": "unsupported", "reason": findings["reason"]}
    return [
        {"kernel": position, "case": case, "mode": mode, **findings}
        for position, kernel in enumerate(job.kernels)
        for case in kernel.benchmarks
        for mode in job.modes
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


def _judge_when_told(sandbox: Sandbox, job: Job, monitor: Channel) -> None:
    monitor.receive()
    if monitor.received_fds:
        witness = RemoteWitness(Channel(socket.socket(fileno=monitor.received_fds.pop())))
    else:
        witness = RemoteWitness(None, "Only a GPU has counters that a witness can read.")
    judge.main(sandbox, job, monitor, witness)


def _follow(
    judge_pid: int,
    channel: Channel,
    client: Channel,
    limits: Limits,
    watcher: Watcher | None,
    clues: Json,
) -> Json:
    """Relays progress until the judge has its findings or the job passes a limit."""
    deadline, next_look = time.monotonic() + limits.job_s, 0.0
    sampled: int | None = None
    while time.monotonic() < deadline:
        try:
            message = channel.poll(int(LOOK_INTERVAL_S * 1000))
        except ChannelClosed:
            if "verdict" in clues:
                return cast(Json, clues["verdict"])
            raise RuntimeError("the judge stopped without a verdict") from None
        match message:
            case {"findings": dict(findings)}:
                return findings
            case {"step": step, "sampled": sampled}:
                if sampled is None:
                    client.send({"step": step})
            case dict():
                clues |= message
        # A client that hangs up cancels the job.
        client.poll(0)
        if time.monotonic() >= next_look:
            next_look = time.monotonic() + LOOK_INTERVAL_S
            job = descendants(judge_pid)
            if uses_more_than(job, limits.memory_bytes):
                reason = f"The job used more than {limits.memory_bytes >> 20} MiB of memory."
                return {"status": "out_of_memory", "reason": reason}
            if watcher and sampled is not None:
                watcher.sample(job, sampled)
    return {"status": "timeout", "reason": f"The job ran for more than {limits.job_s:g} s."}
