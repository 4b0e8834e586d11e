"""Gives each moment of a trace to one operator, so that nested calls are counted once.

With kernels in the trace, an operator's time is that of the kernels that it launched. Without
any, it is the time that it took on its thread.
"""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from planning.traces.events import read_events
from planning.traces.operators import MATCHERS, Operator, operator_of
from runner.errors import InputError
from runner.spec import Json

# The categories of events, in small letters. PyTorch 1 has the later ones.
OPERATORS = ("cpu_op", "operator")
LAUNCHES = ("cuda_runtime", "cuda_driver", "runtime")
KERNELS = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
# Other names, such as autograd's nodes and compiled regions, only group calls.
OPERATOR_NAME = re.compile(r"\w+::\w+")
MAX_NAME_CHARACTERS = 120
NO_ID = -1

# An operator's position among those of the trace, its calls, and their time in nanoseconds.
_Row = tuple[int, int, int]


class Timed(NamedTuple):
    operator: Operator
    calls: int
    time_ns: int


class Trace(NamedTuple):
    # The GPU's name, or `cpu`.
    device: str
    # Longest first.
    operators: list[Timed]


def read_trace(path: Path) -> Trace:
    header: Json = {}
    events = _Events()
    try:
        for event in read_events(path, header):
            events.add(event)
        device = events.device(header.get("deviceProperties") or [])
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} has an event that is not the profiler's: {error!r}") from None
    if not (timed := events.timed()):
        raise InputError(f"{path} has no operator or kernel of torch.profiler that took any time.")
    if not events.has_shapes and any(one.operator.name in MATCHERS for one in timed):
        raise InputError(f"{path} has no shapes. Profile with record_shapes=True.")
    return Trace(device, timed)


@dataclass(slots=True)
class _Call:
    """One call of an operator, while the calls inside it are read."""

    operator: int
    end_ns: float
    # Of all that it holds.
    time_ns: int
    inner_ns: int = 0
    rows: list[_Row] = field(default_factory=list)
    holds_known: bool = False
    is_redispatched: bool = False


class _Events:
    """Keeps a few numbers of each event, in flat arrays, since a trace has millions."""

    def __init__(self) -> None:
        self.has_shapes = False
        self._operators: dict[Operator, int] = {}
        self._threads: dict[tuple[Any, Any], int] = {}
        self._devices: Counter[Any] = Counter()
        # By thread: start, duration, operator, external id.
        self._calls: dict[int, array[int]] = defaultdict(lambda: array("q"))
        # Correlation id, thread, start.
        self._launches = array("q")
        # Correlation id, external id, operator, duration.
        self._kernels = array("q")

    def add(self, event: Json) -> None:
        category = str(event.get("cat")).lower()
        if event.get("ph") != "X" or category not in (*OPERATORS, *LAUNCHES, *KERNELS):
            return
        args, name = event.get("args") or {}, event["name"][:MAX_NAME_CHARACTERS]
        start_ns, duration_ns = _to_ns(event["ts"]), max(0, _to_ns(event["dur"]))
        external = int(args.get("External id", args.get("external id", NO_ID)))
        correlation = int(args.get("correlation", NO_ID))
        if category in KERNELS:
            self._devices[args.get("device")] += duration_ns
            self._kernels.extend((correlation, external, self._number(Operator(name)), duration_ns))
            return
        thread = self._threads.setdefault((event.get("pid"), event.get("tid")), len(self._threads))
        if category in LAUNCHES:
            self._launches.extend((correlation, thread, start_ns))
        else:
            self.has_shapes |= "Input type" in args
            operator = self._number(operator_of(name, args))
            self._calls[thread].extend((start_ns, duration_ns, operator, external))

    def device(self, properties: list[Json]) -> str:
        if not self._kernels:
            return "cpu"
        ((busiest, _),) = self._devices.most_common(1)
        named = min(properties, key=lambda one: one.get("id") != busiest, default={})
        return str(named.get("name") or "an unnamed GPU")

    def timed(self) -> list[Timed]:
        operators, calls, times = [*self._operators], Counter[int](), Counter[int]()
        for thread, kernels in self._kernels_by_thread().items():
            for operator, count, time_ns in self._rows(thread, kernels, operators):
                calls[operator] += count
                times[operator] += time_ns
        return [Timed(operators[n], calls[n], ns) for n, ns in times.most_common() if ns]

    def _number(self, operator: Operator) -> int:
        return self._operators.setdefault(operator, len(self._operators))

    def _kernels_by_thread(self) -> dict[int, list[tuple[int, int, int]]]:
        """Return when each kernel was launched, with its operator and duration.

        Its launch says so. Where that is missing, or on a thread without operators, the kernel's
        external id names the operator.
        """
        found: dict[int, list[tuple[int, int, int]]] = {one: [] for one in (*self._calls, NO_ID)}
        launches = {
            correlation: (thread, start_ns)
            for correlation, thread, start_ns in _records(self._launches, 3)
            if thread in self._calls and correlation != NO_ID
        }
        wanted = {one[1] for one in _records(self._kernels, 4) if one[0] not in launches} - {NO_ID}
        callers = {
            external: (thread, start_ns)
            for thread, calls in self._calls.items()
            for start_ns, _, _, external in _records(calls, 4)
            if external in wanted
        }
        for correlation, external, operator, duration_ns in _records(self._kernels, 4):
            thread, start_ns = launches.get(correlation) or callers.get(external) or (NO_ID, 0)
            found[thread].append((start_ns, operator, duration_ns))
        return found

    def _rows(
        self, thread: int, kernels: list[tuple[int, int, int]], operators: list[Operator]
    ) -> Iterator[_Row]:
        """Walk one thread in the order of time. A kernel is a call that holds no others."""
        spans = [
            (start_ns, -duration_ns, operator, 0 if self._kernels else duration_ns)
            for start_ns, duration_ns, operator, _ in _records(self._calls.get(thread, []), 4)
        ]
        spans += [(start_ns, 1, operator, time_ns) for start_ns, operator, time_ns in kernels]
        # The sort is stable, and of two calls with one span the outer was recorded first.
        spans.sort(key=lambda span: span[:2])
        stack = [top := _Call(NO_ID, math.inf, 0)]
        for start_ns, minus_duration_ns, operator, time_ns in spans:
            while stack[-1].end_ns <= start_ns:
                self._close(stack.pop(), stack[-1], operators)
            yield from top.rows
            top.rows.clear()
            stack.append(_Call(operator, start_ns - minus_duration_ns, time_ns))
        while len(stack) > 1:
            self._close(stack.pop(), stack[-1], operators)
        yield from top.rows

    def _close(self, call: _Call, outer: _Call, operators: list[Operator]) -> None:
        """Hand a call's rows to the one around it: one for all of it, or those of its parts."""
        name = operators[call.operator].name
        if self._kernels:
            call.time_ns += call.inner_ns
        is_known = name in MATCHERS
        own_ns = max(0, call.time_ns - call.inner_ns)
        if call.is_redispatched:
            # Autocast calls an operator again with other dtypes, after casts that are not its work.
            inner = next(one for one, _, _ in call.rows[::-1] if operators[one].name == name)
            outer.rows += [*call.rows, (inner, 0, own_ns)]
        elif is_known or (OPERATOR_NAME.fullmatch(name) and not call.holds_known):
            outer.rows.append((call.operator, 1, call.time_ns))
        else:
            outer.rows += [*call.rows, (call.operator, 1, own_ns)]
        outer.inner_ns += call.time_ns
        outer.holds_known |= is_known or call.holds_known
        if is_known and outer.operator != NO_ID and operators[outer.operator].name == name:
            outer.is_redispatched = True


def _to_ns(microseconds: float) -> int:
    whole, fraction = divmod(microseconds, 1)
    return int(whole) * 1000 + round(fraction * 1000)


def _records(flat: "array[int] | list[int]", width: int) -> Iterator[tuple[int, ...]]:
    return zip(*[iter(flat)] * width, strict=True)
