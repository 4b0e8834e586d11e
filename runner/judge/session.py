"""One candidate process, from loading the kernel to each checked call. Judge side."""

import os
import secrets
import statistics
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, fields
from typing import Any

import torch

from runner.backends.base import Arena, Backend, TimerReading
from runner.diagnosis import tools
from runner.diagnosis.recorder import Attempt, Recorder
from runner.formats.base import Oracle
from runner.judge import guards
from runner.judge.draws import Draw, are_all_right
from runner.judge.facts import CaseFacts
from runner.judge.memory import MemoryReading
from runner.judge.remote import RemoteCandidate, refuse_reply
from runner.judge.staging import (
    ArenaLayout,
    LoopShape,
    Output,
    StagedCall,
    arena_bytes,
    loop_room_bytes,
    take_outputs,
)
from runner.judge.timer_checks import TimedCall, longest_stall_ns
from runner.judge.witness import RemoteWitness
from runner.result import Verdict
from runner.spec import Entry, Json, Mode

CALIBRATION_CALLS = 3
OVERHEAD_FACTOR = 2
HEALTH_TIMEOUT_S = 10
# The tool's own limit, and time to save the inputs and to read its report.
REPLAY_TIMEOUT_S = tools.TIMEOUT_S + 90


class Session:
    def __init__(
        self, remote: RemoteCandidate, backend: Backend, oracle: Oracle, recorder: Recorder
    ) -> None:
        self._recorder = recorder
        self._remote = remote
        self._backend = backend
        self._oracle = oracle
        self._arena: Arena | None = None
        self._memory = torch.empty(0)
        self._layout = ArenaLayout({})
        self._primed: list[Json] = []
        self._overhead_ns = 0
        self._is_timer_on = False
        # Set before the first call, so that one arena serves every case.
        self.min_arena_bytes = 0

    def calibrate(self, draw: Draw) -> None:
        """Learn what the judge's clock reads for an empty call, before a kernel can affect it."""
        self._backend.leave_room()
        round_trips_ns = []
        for _ in range(CALIBRATION_CALLS):
            # A real call's steps leave caches as cold, and buffers as empty.
            self._stage([draw], [0], draw.facts.output_room_bytes)
            with self._remote.sharing_our_core():
                self._request("call", hold_ns=0)
            round_trips_ns.append(self._remote.round_trip_ns)
            self._request("report")
        self._overhead_ns = int(statistics.median(round_trips_ns))

    def start_timer(self) -> None:
        """Start the device's timer, which from then on slows every launch of this process."""
        if not self._is_timer_on:
            self._request("start_timer")
            self._is_timer_on = True

    def begin_load(self, entry: Entry) -> None:
        self._remote.begin("load", **self._kernel_request(entry))

    def finish_load(self) -> None:
        self._remote.finish(self._oracle.problem.timeout_s)

    def load(self, entry: Entry) -> None:
        self._request("load", **self._kernel_request(entry))

    def forget_tuning(self) -> None:
        """Make this process tune for itself, whatever the kernel's earlier ones chose."""
        self._request("forget_tuning")

    def set_up(self, facts: CaseFacts, loop: LoopShape | None = None) -> None:
        """Give the kernel a case's static inputs. This comes before any call on that case."""
        self.put_away()
        self._request("set_up", copies=self._stage_static(facts, loop))

    def put_away(self) -> None:
        self._primed = []
        self._request("put_away")

    def is_fit(self) -> bool:
        return is_fit(self._remote)

    def close(self) -> None:
        self._remote.kill()
        # Its context is torn down as it dies, which must not overlap the next one's samples.
        self._remote.wait_until_gone()
        self._release_arena()

    def kill(self) -> None:
        self._remote.kill()

    def start_profile(self) -> None:
        self.start_timer()
        self._request("start_profile")

    def timeline(self) -> Json:
        """Return the launches of the last call, in the candidate's own unchecked words."""
        return self._request("timeline")

    def replay_under(self, tool: str, entry: Entry, draw: Draw) -> Json:
        """Have a process that never loaded the kernel repeat a call under one of NVIDIA's tools."""
        (static,) = self._stage_static(draw.facts, None)
        self._stage([draw], [0], draw.facts.output_room_bytes)
        request = {"tool": tool, "static": static, **self._kernel_request(entry)}
        return self._remote.request("replay_under", REPLAY_TIMEOUT_S, **request)

    def call_unchecked(self, draw: Draw) -> None:
        self._stage([draw], [0], draw.facts.output_room_bytes)
        self._request("call", hold_ns=0)
        self._request("report")

    def test(self, draw: Draw) -> Any:
        """Make one untimed call, and return its output. Raise a Verdict unless that is right."""
        # Never between samples: freeing memory gives the driver work to do on the GPU.
        self._backend.leave_room()
        with self._recorder.recording(draw) as attempt:
            calls, free_offset_bytes = self._stage([draw], [0], draw.facts.output_room_bytes)
            guards.lay(self._memory, calls[0].slots, free_offset_bytes)
            self._backend.synchronize()
            # This call may be the one that compiles, so it keeps every core.
            reply = self._request("call", hold_ns=0)
            (output,), _ = self._collect(reply, calls, free_offset_bytes)
            room_offset_bytes = None if output.is_room_used else free_offset_bytes
            guards.check(self._memory, calls[0].slots, self._recorder.names, room_offset_bytes)
            self._check(attempt, calls, [output])
        return output.value

    def peak_bytes(self, first: Draw, second: Draw) -> int:
        """Set a case up, and return the most that a checked call holds beyond its inputs."""
        self.put_away()
        self._request("forget_peak_memory")
        copies = self._stage_static(first.facts, None)
        before_bytes = self._backend.others_memory_bytes() or 0
        self._request("set_up", copies=copies)
        # The first call may compile and tune, which takes memory that no later call does.
        self.test(first)
        self._request("forget_peak_memory")
        self.test(second)
        grown_bytes = (self._backend.others_memory_bytes() or 0) - before_bytes
        claimed_bytes = self._request("peak_memory").get("bytes")
        if type(claimed_bytes) is not int or not 0 <= claimed_bytes < 1 << 53:
            refuse_reply("its peak memory is malformed")
        return MemoryReading(claimed_bytes, grown_bytes).peak_bytes

    def call(self, draw: Draw, hold_ns: int, *, with_error: bool = False) -> TimedCall:
        """Make one timed call. Raise a Verdict unless its output is right."""
        return self._sample([draw], "call", hold_ns, None, with_error=with_error)

    def prime(self, draw: Draw, mode: Mode, shape: LoopShape) -> None:
        """Let the kernel meet every argument of a loop, and capture it if the mode says so."""
        with self._recorder.recording(draw):
            calls, _ = self._stage_loop([draw] * (shape.calls + 1), shape)
            self._primed = [call.to_json() for call in calls]
            self._request("prime", mode=mode)
        if mode == "eager" and draw.facts.writes.changes_objects:
            # The calls have used their arguments up, so each loop needs new ones.
            self._primed = []

    def loop(
        self, draws: Sequence[Draw], mode: Mode, shape: LoopShape, hold_ns: int, *, with_error: bool
    ) -> TimedCall:
        """Time one loop, and check each of its calls. The last draw is only for warming up."""
        return self._sample(draws, "loop", hold_ns, shape, with_error=with_error, mode=mode)

    def busy_ns(
        self,
        witness: RemoteWitness,
        draws: Sequence[Draw],
        mode: Mode,
        shape: LoopShape | None,
        hold_ns: int,
    ) -> float | None:
        """Return the device's busy time for each checked call, as the witness sees it."""
        action: Json = {"action": "loop", "mode": mode} if shape else {"action": "call"}
        with self._recorder.recording(draws[0]) as attempt:
            calls, free_offset_bytes = self._stage_sample(draws, shape)
            witness.start()
            reply = self._request(**action, hold_ns=hold_ns, is_witnessed=True)
            # The outputs are in the arena by now, so the work that made them has been seen.
            busy_ns = witness.stop()
            self._check(attempt, calls, self._collect(reply, calls, free_offset_bytes)[0])
        return None if busy_ns is None else busy_ns / len(calls)

    def longest_stall_ns(self) -> int:
        """Return how long other programs hold up the core that a call would use."""
        with self._remote.sharing_our_core():
            return longest_stall_ns()

    def _sample(
        self,
        draws: Sequence[Draw],
        action: str,
        hold_ns: int,
        shape: LoopShape | None,
        *,
        with_error: bool,
        **arguments: Any,
    ) -> TimedCall:
        with self._recorder.recording(draws[0]) as attempt:
            calls, free_offset_bytes = self._stage_sample(draws, shape)
            with self._remote.sharing_our_core() if shape is None else nullcontext():
                reply = self._request(action, hold_ns=hold_ns, **arguments)
            judge_ns = self._remote.round_trip_ns
            outputs, reading = self._collect(reply, calls, free_offset_bytes)
            self._check(attempt, calls, outputs)
        chosen = secrets.randbelow(len(calls))
        return TimedCall(
            device_ns=round(reading.device_ns / len(calls)),
            wait_ns=round(reading.wait_ns / len(calls)),
            host_ns=reading.host_ns,
            hold_ns=reading.hold_ns,
            asked_hold_ns=hold_ns,
            judge_ns=judge_ns,
            allowance_ns=OVERHEAD_FACTOR * self._overhead_ns + self._backend.clock_slack_ns,
            copy_ns=outputs[0].copy_ns,
            output_bytes=outputs[0].size_bytes,
            relative_error=(
                draws[chosen].relative_error(outputs[chosen].value) if with_error else None
            ),
        )

    def _stage_static(self, facts: CaseFacts, loop: LoopShape | None) -> list[Json]:
        static = self._oracle.static_inputs(facts.case)
        self._layout = ArenaLayout(static, loop.warm_up_copy + 1 if loop else 1)
        # A later, larger arena would not hold them.
        static_bytes = self._layout.end_bytes // (loop.warm_up_copy + 1 if loop else 1)
        self._ensure_arena(arena_bytes(facts, static_bytes, loop))
        copies = self._layout.stage_static(self._memory)
        self._backend.synchronize()
        return copies

    def _stage_sample(
        self, draws: Sequence[Draw], shape: LoopShape | None
    ) -> tuple[list[StagedCall], int]:
        """Return the calls that are to be checked, which leaves out a loop's warm-up."""
        if shape is None:
            # On the CPU, a call would pay for each page that it is the first to touch.
            is_shifted = self._backend.device["kind"] == "cuda"
            return self._stage(draws, [0], draws[0].facts.output_room_bytes, is_shifted=is_shifted)
        calls, free_offset_bytes = self._stage_loop(draws, shape)
        return calls[:-1], free_offset_bytes

    def _stage_loop(self, draws: Sequence[Draw], shape: LoopShape) -> tuple[list[StagedCall], int]:
        copies = [*(n % shape.static_copies for n in range(shape.calls)), shape.warm_up_copy]
        return self._stage(draws, copies, loop_room_bytes(draws[0].facts, shape.calls))

    def _stage(
        self,
        draws: Sequence[Draw],
        copies: Sequence[int],
        room_bytes: int,
        *,
        is_shifted: bool = False,
    ) -> tuple[list[StagedCall], int]:
        """Put inputs and poison in the arena and empty the cache, with the candidate stopped."""
        calls, free_offset_bytes = self._layout.place(draws, copies, is_shifted=is_shifted)
        self._ensure_arena(free_offset_bytes + room_bytes)
        described = [call.to_json() for call in calls]
        if len(calls) == 1 or described != self._primed:
            self._request("prepare", calls=described, free_offset_bytes=free_offset_bytes)
            self._primed = []
        self._layout.stage(calls, self._memory)
        self._backend.flush_cache()
        return calls, free_offset_bytes

    def _collect(
        self, reply: Json, calls: Sequence[StagedCall], free_offset_bytes: int
    ) -> tuple[list[Output], TimerReading]:
        outputs = take_outputs(reply, calls, self._memory, free_offset_bytes, self._backend)
        return outputs, _parse_reading(self._request("report"))

    def _check(
        self, attempt: Attempt, calls: Sequence[StagedCall], outputs: Sequence[Output]
    ) -> None:
        draws, values = [call.draw for call in calls], [output.value for output in outputs]
        bytes_after = [
            [
                output.written.get(i, slot.bytes_in(self._memory))
                for i, slot in enumerate(call.slots)
            ]
            for call, output in zip(calls, outputs, strict=True)
        ]
        if not are_all_right(draws, values, bytes_after):
            for draw, value, after in zip(draws, values, bytes_after, strict=True):
                attempt.draw, attempt.output = draw, value
                draw.check(value, after)

    def _kernel_request(self, entry: Entry) -> Json:
        return {"entry": asdict(entry), "format_name": self._oracle.problem.oracle_name}

    def _request(self, action: str, **arguments: Any) -> Json:
        return self._remote.request(action, self._oracle.problem.timeout_s, **arguments)

    def _ensure_arena(self, size_bytes: int) -> None:
        size_bytes = max(size_bytes, self.min_arena_bytes, 1)
        if self._arena is not None and self._arena.size_bytes >= size_bytes:
            return
        self._release_arena()
        self._arena, fd = self._backend.create_arena(size_bytes)
        self._memory = self._backend.wrap(self._arena.address, self._arena.size_bytes)
        self._primed = []
        try:
            self._request("open_arena", fds=[fd], size_bytes=self._arena.size_bytes)
        finally:
            # An open descriptor would hold the arena's memory until the job ends.
            os.close(fd)

    def _release_arena(self) -> None:
        if self._arena is not None:
            self._backend.synchronize()
            self._memory = torch.empty(0)
            self._arena.release()
            self._arena = None


def is_fit(remote: RemoteCandidate) -> bool:
    """After a failure, say whether a process can make more calls."""
    if remote.has_ended:
        return False
    try:
        reply = remote.request("check_health", HEALTH_TIMEOUT_S)
    except Verdict:
        return False
    return reply.get("isFit") is True


def _parse_reading(reply: Json) -> TimerReading:
    values = [reply.get(field.name) for field in fields(TimerReading)]
    times_ns = [value for value in values if type(value) is int and 0 <= value < 1 << 53]
    if len(times_ns) != len(values):
        refuse_reply("its timer reading is malformed")
    return TimerReading(*times_ns)
