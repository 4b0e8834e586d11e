"""Says which fields name a run and a cohort, so that a new field changes no stored digest.

To make a field count, add it here, and leave it out of the results to which it does not apply.
"""

from collections.abc import Mapping
from typing import Any

from kernelproof.client.identity import json_digest
from runner.edge_cases.report import EdgeReport
from runner.result import Protocol, Result
from runner.spec import Json

# The hashed fields of a result file, and then of each object in it that has fields of its own.
HASHED_FIELDS = {
    "result": "format version status reason failedCase log kernel problem protocol device software "
    "isolation startedAt wallSeconds checks flags ceilings telemetry score cases diagnosis "
    "witness case emptyCases",
    "kernel": "digest entry",
    "problem": "name digest rankingBy",
    "protocol": "harness version timer cache precision mode pass",
    "device": "kind name uuid architecture driver memoryBytes l2Bytes maxClockMhz "
    "peakBytesPerSecond",
    "software": "python torch cuda triton packages compilers",
    "flags": "code reason",
    "ceilings": "bytesPerSecond flopsPerSecond",
    "telemetry": "smClockMhz memoryClockMhz temperatureC throttleReasons otherProcesses",
    "score": "valueNs lowNs highNs",
    "cases": "args medianNs lowNs highNs samplesNs waitMedianNs waitSamplesNs judgeBoundNs "
    "referenceNs speedup bytesMoved gbPerSecond flops tflopsPerSecond shareOfLimit floorNs "
    "relativeError busyNs eagerNs peakBytes",
    "witness": "witnessed reason",
    "diagnosis": "kind title lookFirst location call passedCases sanitizer reproduce",
}


def run_identity(implementation_digest: str, result: Result) -> Json:
    """Return the document whose digest names the run."""
    return {"implementation": implementation_digest, "result": _hashed("result", result)}


def edge_report_digest(implementation_digest: str, report: EdgeReport) -> str:
    """Leave out dates and error texts, so that a repeat with the same outcomes is the same."""
    facts = {
        "implementation": implementation_digest,
        "problem": report["problem"]["digest"],
        "hardware": report["device"]["name"],
        "dtype": report["dtype"],
        "outcomes": [[one["name"], one["digest"], one["outcome"]] for one in report["edgeCases"]],
    }
    return json_digest({**facts, "software": _hashed("software", report["software"])})


def cohort_key(
    workload_digest: str, problem_digest: str, hardware: str, protocol: Protocol, statistic: str
) -> str:
    facts = {"workload": workload_digest, "problem": problem_digest, "hardware": hardware}
    metric = {"metric": "latency", "unit": "ns", "statistic": statistic}
    return json_digest({**facts, **metric, "protocol": _hashed("protocol", protocol)})


def _hashed(name: str, value: Any) -> Any:
    if name in HASHED_FIELDS and isinstance(value, list):
        return [_hashed(name, item) for item in value]
    if name in HASHED_FIELDS and isinstance(value, Mapping):
        return {
            key: _hashed(key, value[key]) for key in HASHED_FIELDS[name].split() if key in value
        }
    return value
