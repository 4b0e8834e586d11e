"""Writes a trace's operators as `POST /resolve/trace` takes them."""

from planning.traces.operators import Operator
from planning.traces.timing import Timed, Trace
from runner.spec import Json

MAX_TRACED_OPERATIONS = 300


def trace_request(trace: Trace, dtype: str | None = None) -> Json:
    """The shortest rows of a long list become one. `dtype` takes the place of the traced ones."""
    listed = trace.operators
    if len(listed) > MAX_TRACED_OPERATIONS:
        listed, rest = listed[: MAX_TRACED_OPERATIONS - 1], listed[MAX_TRACED_OPERATIONS - 1 :]
        others = Operator(f"{len(rest):,} shorter rows", note="These were not looked up.")
        listed.append(Timed(others, sum(t.calls for t in rest), sum(t.time_ns for t in rest)))
    return {"device": trace.device, "operations": [_row(one, dtype) for one in listed]}


def _row(timed: Timed, dtype: str | None) -> Json:
    name, operation, sizes, traced_dtype, note = timed.operator
    name = "".join(filter(str.isprintable, name)).strip() or "unnamed"
    row = {"name": name, "calls": timed.calls, "tracedNs": timed.time_ns, "note": note}
    call = {"operation": operation, "sizes": dict(sizes), "dtype": dtype or traced_dtype}
    return row | call if operation else row
