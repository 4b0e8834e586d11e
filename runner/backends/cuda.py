"""An NVIDIA GPU, timed by CUPTI with a cold L2 cache."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import byref, c_size_t, c_ubyte, c_uint64, c_void_p
from functools import cached_property
from time import perf_counter_ns
from types import SimpleNamespace
from typing import Any

import torch

from runner.backends import driver, nvml
from runner.backends.base import Arena, Backend, NotCapturable, TimerReading
from runner.backends.cupti import ActivityRecorder
from runner.backends.libraries import load_toolkit_library
from runner.backends.span import Activity, charge, split
from runner.result import Ceilings, Device
from runner.sampling import SamplingPlan

# A launch that finds no code for this GPU fails quietly unless its author checks.
LAUNCH_ERRORS = {209: "no kernel image is available", 222: "unsupported toolchain"}
# Two waits for an idle device differ by less than this.
MAX_SYNC_NS = 150_000
CEILING_BYTES = 1 << 29
CEILING_MATRIX_SIDE = 8192
CEILING_REPEATS = 5
# Copies to and from the host use the copy engines, which the witness does not see. One of this
# size takes at least this long over PCIe 5.
BOUNCE_BYTES, BOUNCE_NS = 8 << 20, 130_000


class CudaBackend(Backend):
    timer = "cupti_span"
    loop_timer = "cuda_events"
    cache = "cold"
    plan = SamplingPlan()
    # The GPU takes longer to switch between processes after heavy work.
    clock_slack_ns = 1_000_000

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._driver = driver.Driver()
        self._runtime = load_toolkit_library("libcudart")
        # Held from before any kernel is imported, which may replace them.
        self._spin = torch._C._cuda_sleep  # type: ignore[attr-defined, unused-ignore]
        self._as_tensor = torch.as_tensor
        self._holds = self._own_transfers = self._host_ns = self._wait_ns = 0
        self._is_tracing = False
        self._loop_ns: int | None = None
        self._activities: list[Activity] = []
        torch.zeros(1, device=self.torch_device)

    @staticmethod
    def find_devices() -> list[Device]:
        if torch.version.cuda is None or not torch.cuda.is_available():
            return []
        api = driver.Driver()

        def describe(index: int) -> Device:
            properties = torch.cuda.get_device_properties(index)
            memory_hz = api.attribute(index, driver.ATTRIBUTE_MEMORY_CLOCK_KHZ) * 1e3
            bus_bytes = api.attribute(index, driver.ATTRIBUTE_MEMORY_BUS_BITS) / 8
            return Device(
                kind="cuda",
                name=properties.name,
                uuid=api.uuid(index),
                architecture=f"sm_{properties.major}{properties.minor}",
                driver=nvml.driver_version(),
                memoryBytes=properties.total_memory,
                l2Bytes=api.attribute(index, driver.ATTRIBUTE_L2_BYTES),
                maxClockMhz=api.attribute(index, driver.ATTRIBUTE_CLOCK_KHZ) // 1000,
                # Memory transfers on both edges of its clock.
                peakBytesPerSecond=2 * memory_hz * bus_bytes or None,
            )

        return [describe(index) for index in range(torch.cuda.device_count())]

    def create_arena(self, size_bytes: int) -> tuple[Arena, int]:
        return self._driver.create_arena(size_bytes)

    def open_arena(self, fd: int, size_bytes: int) -> Arena:
        return self._driver.open_arena(fd, size_bytes)

    def wrap(self, address: int, size_bytes: int) -> torch.Tensor:
        if size_bytes == 0:
            return torch.empty(0, dtype=torch.uint8, device=self.torch_device)
        memory = {"shape": (size_bytes,), "typestr": "|u1", "data": (address, False), "version": 2}
        owner = SimpleNamespace(__cuda_array_interface__=memory)
        return self._as_tensor(owner, device=self.torch_device)

    def copy(self, target_address: int, source_address: int, size_bytes: int) -> None:
        addresses = c_uint64(target_address), c_uint64(source_address)
        self._driver.call("cuMemcpyDtoD_v2", *addresses, c_size_t(size_bytes))
        self._own_transfers += 1

    def fill(self, address: int, byte: int, size_bytes: int) -> None:
        self._driver.call("cuMemsetD8_v2", c_uint64(address), c_ubyte(byte), c_size_t(size_bytes))
        self._own_transfers += 1

    def synchronize(self) -> None:
        self._driver.call("cuCtxSynchronize")

    def flush_cache(self) -> None:
        self._release_persisting_lines()
        self._flush_buffer.zero_()
        # Reading it back leaves clean lines, whose eviction costs the kernel nothing.
        self._flush_buffer.max()
        self.synchronize()

    def leave_room(self, max_cached_share: float = 0.3) -> None:
        if torch.cuda.memory_reserved() > (self.device["memoryBytes"] or 0) * max_cached_share:
            torch.cuda.empty_cache()

    def forget_peak_memory(self) -> None:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    def peak_memory_bytes(self) -> int:
        return torch.cuda.max_memory_allocated()

    def others_memory_bytes(self) -> int:
        free_bytes, total_bytes = torch.cuda.mem_get_info()
        return total_bytes - free_bytes - torch.cuda.memory_reserved()

    def _release_persisting_lines(self) -> None:
        """Release the L2 lines that a kernel pinned, which would outlive the cache's flush."""
        # GPUs before Ampere have none, and refuse the call.
        with suppress(RuntimeError):
            self._driver.call("cuCtxResetPersistingL2Cache")

    @cached_property
    def _flush_buffer(self) -> torch.Tensor:
        size_bytes = max(2 * (self.device["l2Bytes"] or 0), 128 << 20)
        return torch.empty(size_bytes // 4, dtype=torch.int32, device=self.torch_device)

    @cached_property
    def _recorder(self) -> ActivityRecorder:
        return ActivityRecorder()

    def start_timer(self) -> None:
        self._recorder.enable()
        self._is_tracing = True

    def stop_timer(self) -> None:
        self._recorder.disable()
        self._is_tracing = False

    def start_profile(self) -> None:
        self._recorder.wants_details = True

    def last_activities(self) -> list[Activity]:
        return split(self._activities, self._holds, self._own_transfers)[1]

    def call(self, function: Callable[[], Any], hold_ns: int) -> Any:
        self._holds, self._own_transfers = 1 + bool(hold_ns), 0
        # The GPU last ran another process. Switching to this one is not the kernel's cost.
        self._spin(1)
        self.synchronize()
        self._hold(hold_ns)
        start_ns = perf_counter_ns()
        output = function()
        self._host_ns = perf_counter_ns() - start_ns
        self.synchronize()
        self._wait_ns = perf_counter_ns() - start_ns
        return output

    def loop(self, function: Callable[[], Any], hold_ns: int) -> Any:
        start, end = self._events
        stream = torch.cuda.current_stream()
        self._hold(hold_ns)
        start.record(stream)
        start_ns = perf_counter_ns()
        output = function()
        end.record(stream)
        end.synchronize()
        self._wait_ns = self._host_ns = perf_counter_ns() - start_ns
        # Work that was left running on another stream makes the first of these waits the longer.
        late_ns = self._synchronize_ns() - self._synchronize_ns()
        self._loop_ns = round(start.elapsed_time(end) * 1e6) + late_ns * (late_ns > MAX_SYNC_NS)
        return output

    def capture(self, functions: Sequence[Callable[[], Any]]) -> Callable[[], list[Any]]:
        graph, stream = torch.cuda.CUDAGraph(), self._capture_stream
        try:
            # A failed capture spoils the process, so its commonest cause is looked for first.
            torch.cuda.set_sync_debug_mode("error")
            with torch.cuda.stream(stream):
                functions[0]()
        except RuntimeError as error:
            if "synchronizing" not in str(error):
                raise
            raise NotCapturable("It waits for the GPU during a call.") from None
        finally:
            torch.cuda.set_sync_debug_mode("default")
        self.synchronize()
        try:
            with torch.cuda.stream(stream):
                graph.capture_begin()
                try:
                    outputs = [function() for function in functions]
                finally:
                    graph.capture_end()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            self.is_spoiled = True
            raise NotCapturable(str(error.__context__ or error).partition("\n")[0]) from None

        def replay() -> list[Any]:
            graph.replay()
            return outputs

        return replay

    def call_unseen(self, function: Callable[[], Any], hold_ns: int) -> Any:
        # With no hold, launches that overlap in a timed call would run one after another.
        for _ in range(hold_ns // BOUNCE_NS + 1):
            self._bounce_out(self._hold_source.data_ptr(), BOUNCE_BYTES)
        output = function()
        self.synchronize()
        return output

    def copy_unseen(self, target_address: int, source_address: int, size_bytes: int) -> None:
        for offset in range(0, size_bytes, BOUNCE_BYTES):
            part_bytes = min(BOUNCE_BYTES, size_bytes - offset)
            self._bounce_out(source_address + offset, part_bytes)
            target = c_uint64(target_address + offset)
            self._driver.call(
                "cuMemcpyHtoDAsync_v2", target, self._bounce, c_size_t(part_bytes), None
            )

    def _bounce_out(self, address: int, size_bytes: int) -> None:
        source = c_uint64(address)
        self._driver.call("cuMemcpyDtoHAsync_v2", self._bounce, source, c_size_t(size_bytes), None)

    def _synchronize_ns(self) -> int:
        start_ns = perf_counter_ns()
        self.synchronize()
        return perf_counter_ns() - start_ns

    def _hold(self, hold_ns: int) -> None:
        if hold_ns:
            self._spin(hold_ns * (self.device["maxClockMhz"] or 2000) // 1000)

    @cached_property
    def _bounce(self) -> c_void_p:
        address = c_void_p()
        self._driver.call("cuMemAllocHost_v2", byref(address), c_size_t(BOUNCE_BYTES))
        return address

    @cached_property
    def _hold_source(self) -> torch.Tensor:
        return torch.empty(BOUNCE_BYTES, dtype=torch.uint8, device=self.torch_device)

    @cached_property
    def _events(self) -> list[torch.cuda.Event]:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        # An event is made when it is first recorded, which must not happen in a timed loop.
        for event in events:
            event.record()
        return events

    @cached_property
    def _capture_stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream()

    def read_timer(self) -> TimerReading:
        self.synchronize()
        if launch_error := LAUNCH_ERRORS.get(self._runtime.cudaPeekAtLastError()):
            raise RuntimeError(f"CUDA error: {launch_error} for this device")
        activities = self._activities = self._recorder.drain() if self._is_tracing else []
        device_ns, hold_ns = charge(activities, self._holds, self._own_transfers, self._wait_ns)
        if self._loop_ns is not None:
            device_ns, self._loop_ns = self._loop_ns, None
        self._release_persisting_lines()
        return TimerReading(device_ns, self._wait_ns, self._host_ns, hold_ns)

    def take_pending_error(self) -> int:
        return int(self._runtime.cudaGetLastError())

    def measure_ceilings(self, *, with_flops: bool) -> Ceilings:
        a, b, out = torch.randn(3, CEILING_BYTES // 4, device=self.torch_device)
        # Copies and reads reach different rates, so the ceiling is the best of three mixes.
        bytes_per_second = max(
            CEILING_BYTES / self._best_seconds(a.sum),
            2 * CEILING_BYTES / self._best_seconds(lambda: out.copy_(a)),
            3 * CEILING_BYTES / self._best_seconds(lambda: torch.add(a, b, out=out)),
        )
        flops_per_second = None
        if with_flops:
            side = CEILING_MATRIX_SIDE
            x, y = torch.randn(2, side, side, device=self.torch_device, dtype=torch.bfloat16)
            flops_per_second = 2 * side**3 / self._best_seconds(lambda: x @ y)
        return Ceilings(bytesPerSecond=bytes_per_second, flopsPerSecond=flops_per_second)

    def _best_seconds(self, function: Callable[[], Any]) -> float:
        return (
            min(self.time_cold(function, 200_000).device_ns for _ in range(CEILING_REPEATS)) / 1e9
        )

    def time_cold(self, function: Callable[[], Any], hold_ns: int) -> TimerReading:
        self.flush_cache()
        self._recorder.drain()
        return super().time_cold(function, hold_ns)
