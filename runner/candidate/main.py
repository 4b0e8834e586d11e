"""The process that runs the kernel. It does as the judge says, and nothing it says is trusted."""

import faulthandler
import os
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

from runner.backends import BACKENDS
from runner.backends.base import Arena, Backend
from runner.candidate.loading import load_kernel
from runner.candidate.outputs import Handover
from runner.candidate.tuning import hurry_tuning
from runner.checkout import REDIRECTS_FILE, CheckoutFinder
from runner.diagnosis import replay, sanitizer
from runner.formats import FORMATS
from runner.job import RunnerJob
from runner.profiling import nsight
from runner.profiling.timeline import timeline_of
from runner.result import Device, Verdict
from runner.sandbox.channel import Channel
from runner.sandbox.compile_cache import forget_launch_tuning
from runner.sandbox.namespaces import Sandbox
from runner.spec import Entry, Json, Mode
from runner.tensors import ArenaSlot, NotPlainData, rebuild

LOG_NAME = "output.log"
MAX_ERROR_CHARACTERS = 50_000
# A process that has just been woken needs this long to reach the speed of a steady loop.
WARM_UP_NS = 4_000_000
MAX_IDLE_MEMORY_SHARE = 0.01
REPLAY_TOOLS = {sanitizer.PROGRAM: sanitizer.rerun, nsight.PROGRAM: nsight.rerun}


def main(sandbox: Sandbox, role: str, job: RunnerJob, channel: Channel) -> None:
    os.setpgid(0, 0)
    scratch = sandbox.confine(role)
    log_fd = os.open(scratch / LOG_NAME, os.O_WRONLY | os.O_APPEND)
    os.dup2(log_fd, 1)
    os.dup2(log_fd, 2)
    faulthandler.enable()
    channel.send({"confined": True})
    if job.purpose.shares_gpu and job.device["kind"] == "cuda":
        hurry_tuning()
    candidate = CandidateProcess(scratch, job.device, channel)
    while True:
        request = channel.receive()
        try:
            reply = getattr(candidate, request.pop("do"))(**request)
        except NotPlainData as error:
            reply = {"error": {"kind": "NotPlainData", "message": str(error)}}
        except SystemExit as stop:
            os._exit(stop.code if isinstance(stop.code, int) else int(stop.code is not None))
        except BaseException as error:
            # The kernel may have filled the disk that the log is on.
            with suppress(OSError):
                traceback.print_exc()
            kind = "Unsupported" if isinstance(error, Verdict) else type(error).__name__
            reply = {"error": {"kind": kind, "message": str(error)[-MAX_ERROR_CHARACTERS:]}}
        channel.send(reply)


class CandidateProcess:
    """Answers the judge. Each public method handles the request of the same name."""

    _backend: Backend
    _arena: Arena
    _module: Any
    _entry: Entry
    _format_name: str

    def __init__(self, scratch: Path, device: Device, channel: Channel) -> None:
        self._scratch = scratch
        self._device = device
        self._channel = channel
        # One for each copy of the static inputs. Until they are set up, calls do nothing.
        self._kernels: list[Callable[[Any], Any]] = [lambda data: None]
        self._arenas: list[Arena] = []
        self._calls: list[Callable[[], Any]] = []
        self._data: Any = None
        self._free_offset_bytes = self._warm_up_calls = 0
        self._replay: Callable[[], list[Any]] = list
        self._handover: Handover | None = None
        self._finder = CheckoutFinder(scratch) if (scratch / REDIRECTS_FILE).exists() else None
        self._is_first_call = False

    def start(self) -> Json:
        # A call's inputs may be of a class that the problem's helpers define.
        sys.path.insert(0, str(self._scratch / "support"))
        if self._finder:
            self._finder.install()
        self._backend = BACKENDS[self._device["kind"]](self._device)
        return {}

    def start_timer(self) -> Json:
        self._backend.start_timer()
        return {}

    def load(self, entry: Json, format_name: str) -> Json:
        self._entry, self._format_name = Entry(**entry), format_name
        self._module = load_kernel(self._scratch / "kernel", self._entry)
        return self.report()

    def forget_tuning(self) -> Json:
        forget_launch_tuning(self._scratch / "cache")
        return {}

    def open_arena(self, size_bytes: int) -> Json:
        fd = self._channel.received_fds.pop()
        self._arena = self._backend.open_arena(fd, size_bytes)
        # An earlier arena stays mapped: the kernel may still hold tensors in it.
        self._arenas.append(self._arena)
        os.close(fd)
        return {}

    def set_up(self, copies: list[Json]) -> Json:
        """Give the kernel each copy of a case's static inputs. No other input exists yet."""
        reload = partial(load_kernel, self._scratch / "kernel", self._entry)
        statics = [self._rebuild(**copy) for copy in copies]
        self._is_first_call = True
        bind = FORMATS[self._format_name].bind
        self._kernels = bind(self._module, reload, self._entry, statics)
        return self.report()

    def put_away(self) -> Json:
        """Free what the last case needed, for the next case and for the rivals."""
        self._kernels, self._calls, self._replay, self._handover = [], [], list, None
        self._backend.leave_room(MAX_IDLE_MEMORY_SHARE)
        return {}

    def prepare(self, calls: list[Json], free_offset_bytes: int) -> Json:
        """Build the calls' arguments. Their values arrive later, while this process is stopped."""
        self._calls = []
        for call in calls:
            self._data = self._rebuild(call["skeleton"], call["slots"])
            self._calls.append(partial(self._kernels[call["copy"]], self._data))
        self._free_offset_bytes = free_offset_bytes
        return {}

    def call(self, hold_ns: int, is_witnessed: bool = False) -> Json:
        run = self._backend.call_unseen if is_witnessed else self._backend.call
        return self._hand_over([run(self._calls[0], hold_ns)], is_witnessed)

    def prime(self, mode: Mode) -> Json:
        """Make a loop's calls once, untimed. The last of the prepared calls is for warming up."""
        outputs = [call() for call in self._calls]
        del outputs
        self._backend.synchronize()
        if mode == "eager":
            start_ns = time.perf_counter_ns()
            for call in self._calls:
                call()
            self._backend.synchronize()
            call_ns = (time.perf_counter_ns() - start_ns) / len(self._calls)
            self._warm_up_calls = 1 + int(WARM_UP_NS / call_ns)
        if mode == "graph":
            self._replay = self._backend.capture(self._calls[:-1])
            self._replay()
        return self.report()

    def loop(self, mode: Mode, hold_ns: int, is_witnessed: bool = False) -> Json:
        *calls, warm_up = self._calls
        run = self._replay if mode == "graph" else lambda: [call() for call in calls]
        if is_witnessed:
            return self._hand_over(self._backend.call_unseen(run, hold_ns), is_witnessed)
        if mode == "eager":
            for _ in range(self._warm_up_calls):
                warm_up()
        return self._hand_over(self._backend.loop(run, hold_ns), is_witnessed)

    def report(self) -> Json:
        if self._handover:
            self._handover.poison()
        reading = self._backend.read_timer()
        was_called, self._handover = self._handover is not None, None
        if self._finder and was_called and self._is_first_call:
            # A library may be loaded as late as the first call, which is never a timed one.
            self._finder.refuse_forbidden_code()
            self._is_first_call = False
        with suppress(Exception):
            sys.stdout.flush()
        return asdict(reading)

    def check_health(self) -> Json:
        """After a failure, say whether more calls can be made here."""
        self.report()
        # A library that raises for a failed launch may leave the error set, for the next call.
        self._backend.take_pending_error()
        return {"isFit": not self._backend.is_spoiled}

    def forget_peak_memory(self) -> Json:
        self._backend.forget_peak_memory()
        return {}

    def peak_memory(self) -> Json:
        return {"bytes": self._backend.peak_memory_bytes()}

    def pending_error(self) -> Json:
        return {"code": self._backend.take_pending_error()}

    def start_profile(self) -> Json:
        self._backend.start_profile()
        return {}

    def timeline(self) -> Json:
        return timeline_of(self._backend.last_activities())

    def replay_under(self, tool: str, entry: Json, format_name: str, static: Json) -> Json:
        call = {"entry": entry, "format": format_name, "device": self._device["kind"]}
        replay.save_call(self._scratch, call, (self._rebuild(**static), self._data))
        return REPLAY_TOOLS[tool](self._scratch)

    def _rebuild(self, skeleton: Any, slots: list[Json]) -> Any:
        return rebuild(skeleton, [self._tensor_at(ArenaSlot(**fields)) for fields in slots])

    def _tensor_at(self, slot: ArenaSlot) -> torch.Tensor:
        address = self._arena.address + slot.offset_bytes
        return slot.tensor_over(self._backend.wrap(address, slot.extent_bytes))

    def _hand_over(self, outputs: list[Any], is_witnessed: bool) -> Json:
        self._handover = Handover(
            self._backend, self._arena, self._free_offset_bytes, is_witnessed=is_witnessed
        )
        return {"outputs": self._handover.describe(outputs)}
