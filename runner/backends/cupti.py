"""Collects the start and end of all that this process runs on the GPU, on any stream."""

import ctypes
from ctypes import (
    POINTER,
    byref,
    c_char_p,
    c_int32,
    c_size_t,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

from runner.backends.libraries import load_toolkit_library
from runner.backends.span import Activity, Details
from runner.result import Verdict

KIND_MEMCPY, KIND_MEMSET, KIND_KERNEL, KIND_PEER_MEMCPY = 1, 2, 10, 22
KINDS = (KIND_MEMCPY, KIND_MEMSET, KIND_KERNEL, KIND_PEER_MEMCPY)
# The same in every version of these records from CUDA 9 to 13.
START_OFFSET, END_OFFSET, KERNEL_NAME_OFFSET = 16, 24, 104
REGISTERS_OFFSET, TRANSFER_STREAM_OFFSET, KERNEL_STREAM_OFFSET = 6, 40, 48
# Eight numbers: the grid, the block, and the static and the dynamic shared memory.
SHAPE_OFFSET = 52
FLUSH_FORCED = 1
BUFFER_BYTES = 1 << 18
# Longer than any job.
FLUSH_PERIOD_MS = 24 * 3600 * 1000

BufferRequested = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
BufferCompleted = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class ActivityRecorder:
    def __init__(self) -> None:
        self._library = load_toolkit_library("libcupti")
        self._buffers: list[Any] = []
        self._free_addresses: list[int] = []
        self._activities: list[Activity] = []
        self.wants_details = False
        # CUPTI keeps only the pointers.
        self._callbacks = BufferRequested(self._lend_buffer), BufferCompleted(self._read_buffer)
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        # CUPTI's own thread would hand over a full buffer while it holds a lock, and wait for the
        # GIL. A launch that holds the GIL then waits for that lock. So only `drain` takes buffers.
        self._library.cuptiActivityFlushPeriod(c_uint32(FLUSH_PERIOD_MS))

    def enable(self) -> None:
        for kind in KINDS:
            self._call("cuptiActivityEnable", kind)

    def disable(self) -> None:
        for kind in KINDS:
            self._call("cuptiActivityDisable", kind)

    def drain(self) -> list[Activity]:
        """All activity since the last drain. The device must be idle."""
        self._call("cuptiActivityFlushAll", FLUSH_FORCED)
        activities, self._activities = self._activities, []
        return activities

    def _call(self, name: str, *arguments: object) -> None:
        code = getattr(self._library, name)(*arguments)
        if code != 0:
            # Another timer would give other numbers, so there is no falling back.
            raise Verdict("unsupported", f"CUPTI does not work here: {name} returned {code}.")

    def _lend_buffer(self, address: Any, size: Any, max_records: Any) -> None:
        if not self._free_addresses:
            self._buffers.append((c_uint64 * (BUFFER_BYTES // 8))())
            self._free_addresses.append(ctypes.addressof(self._buffers[-1]))
        address[0], size[0], max_records[0] = self._free_addresses.pop(), BUFFER_BYTES, 0

    def _read_buffer(self, _context: int, _stream: int, buffer: int, _size: int, used: int) -> None:
        record = c_void_p()
        next_record = self._library.cuptiActivityGetNextRecord
        while used and next_record(c_void_p(buffer), c_size_t(used), byref(record)) == 0:
            address = record.value or 0
            kind = c_uint32.from_address(address).value
            if kind not in KINDS:
                continue
            name = None
            if kind == KIND_KERNEL:
                name = c_char_p.from_address(address + KERNEL_NAME_OFFSET).value or b""
            start_ns = c_uint64.from_address(address + START_OFFSET).value
            end_ns = c_uint64.from_address(address + END_OFFSET).value
            details = read_details(kind, address) if self.wants_details else None
            self._activities.append(Activity(start_ns, end_ns, name, details))
        self._free_addresses.append(buffer)


def read_details(kind: int, address: int) -> Details:
    if kind != KIND_KERNEL:
        stream = c_uint32.from_address(address + TRANSFER_STREAM_OFFSET).value
        return Details("fill" if kind == KIND_MEMSET else "copy", stream)
    shape = list((c_int32 * 8).from_address(address + SHAPE_OFFSET))
    return Details(
        "kernel",
        stream=c_uint32.from_address(address + KERNEL_STREAM_OFFSET).value,
        grid=shape[:3],
        block=shape[3:6],
        registers_per_thread=c_uint16.from_address(address + REGISTERS_OFFSET).value,
        shared_memory_bytes=sum(shape[6:]),
    )
