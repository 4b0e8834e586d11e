"""Answers for the operations of a profiler's trace."""

from api.http.errors import invalid
from api.model_plans import schema
from api.model_plans.rows import PlannedCalls
from catalog.contracts import StoredContract
from catalog.hardware import card_key
from contests.operations import OPERATIONS
from planning.calls import Call
from planning.picking import is_cpu
from planning.plans import shapes_of
from runner.spec import Json


def trace_plan(asked: Json, api: str, contracts: list[StoredContract]) -> schema.TracePlan:
    """`asked` is a checked `TraceRequest`."""
    traced = sorted(asked["operations"], key=lambda one: -one["tracedNs"])
    device, traced_ns = asked["device"], sum(one["tracedNs"] for one in traced)
    asked = asked | {"hardware": asked.get("hardware") or device}
    planned = PlannedCalls([*map(_call, traced)], asked, contracts, api)
    on_cpus = is_cpu(device) and is_cpu(planned.gpu)
    is_traced_device = on_cpus or card_key(device) == card_key(planned.gpu)
    rows: list[schema.TracedOperation] = []
    for one, row in zip(traced, planned.rows(), strict=True):
        if not one.get("operation"):
            reason = one.get("note") or "No contract performs it."
            row["case"], row["gap"] = {}, {"reason": reason, "nearestCase": None, "command": None}
        if is_traced_device and row["savingOverPytorchNs"] and row["stepNs"]:
            # The traced calls may have been faster than ours, as with their inputs in the cache.
            most_ns = max(0, one["tracedNs"] - row["stepNs"])
            row["savingOverPytorchNs"] = min(row["savingOverPytorchNs"], most_ns)
        rows.append(
            {
                **row,
                "vllm": None,
                "savingOverVllmNs": None,
                "tracedNs": one["tracedNs"],
                "tracedShare": round(one["tracedNs"] / (traced_ns or 1), 5),
                "note": one.get("note") or None,
            }
        )
    compared = [row for row in rows if row["savingOverPytorchNs"] is not None]
    plan: schema.TracePlan = {
        "gpu": planned.gpu,
        "devices": planned.setting["devices"],
        "hardware": planned.setting["hardware"],
        "mode": planned.setting["mode"],
        "tracedDevice": device,
        "isTracedDevice": is_traced_device,
        "operations": rows,
        "total": {
            "tracedNs": traced_ns,
            "mappedNs": sum(row["tracedNs"] for row in rows if row["described"]),
            "comparedNs": sum(row["tracedNs"] for row in compared),
            "savingOverPytorchNs": sum(row["savingOverPytorchNs"] or 0 for row in compared)
            if compared
            else None,
            "estimates": planned.total["estimates"],
            "gaps": sum(row["described"] and not row["stepNs"] for row in rows),
        },
        "libraries": planned.libraries,
    }
    if asked["withShapes"]:
        plan["shapes"] = shapes_of(planned.picks)
    return plan


def _call(traced: Json) -> Call:
    operation, sizes = traced.get("operation", ""), traced.get("sizes", {})
    needed = OPERATIONS.get(operation, ())
    if not all(type(sizes.get(name)) is int for name in needed):
        raise invalid({"operations": f"A call of {operation} has the sizes {', '.join(needed)}."})
    return Call(traced["name"], operation, sizes, traced["dtype"], traced["calls"])
