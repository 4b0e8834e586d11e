"""Reads a GPU's state through NVML. It never changes a setting."""

import ctypes
import os
from contextlib import suppress
from ctypes import byref, c_uint, c_uint64, c_void_p
from functools import cache

CLOCK_SM, CLOCK_MEMORY, SENSOR_GPU = 1, 2, 0
THROTTLE_REASONS = {
    0x04: "power_cap",
    0x08: "hardware_slowdown",
    0x20: "software_thermal",
    0x40: "hardware_thermal",
    0x80: "power_brake",
}
MAX_INITIALISATIONS = 100
MAX_PROCESSES = 256
# nvmlProcessInfo_t is 24 bytes, and begins with the pid.
PROCESS_WORDS = 6


@cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return library if library.nvmlInit_v2() == 0 else None


def shut_down() -> None:
    """Undoes every initialisation in this process, whoever made it, so that a fork starts clean."""
    with suppress(OSError):
        library = ctypes.CDLL("libnvidia-ml.so.1", mode=os.RTLD_NOLOAD)
        for _ in range(MAX_INITIALISATIONS):
            if library.nvmlShutdown() != 0:
                break


def driver_version() -> str | None:
    library, text = _library(), ctypes.create_string_buffer(96)
    if library is None or library.nvmlSystemGetDriverVersion(text, len(text)) != 0:
        return None
    return text.value.decode()


class Sensors:
    """Each reading is None, or empty, where the card or the driver does not offer it."""

    def __init__(self, uuid: str) -> None:
        self._handle = c_void_p()
        if library := _library():
            library.nvmlDeviceGetHandleByUUID(uuid.encode(), byref(self._handle))
        # A MIG slice has its own processes, but the clocks and temperature of its card.
        self._card = c_void_p(self._handle.value)
        if uuid.startswith("MIG-"):
            _query("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", self._handle, byref(self._card))

    def sm_clock_mhz(self) -> int | None:
        return self._number("nvmlDeviceGetClockInfo", CLOCK_SM)

    def memory_clock_mhz(self) -> int | None:
        return self._number("nvmlDeviceGetClockInfo", CLOCK_MEMORY)

    def temperature_c(self) -> int | None:
        return self._number("nvmlDeviceGetTemperature", SENSOR_GPU)

    def throttle_reasons(self) -> set[str]:
        bits = c_uint64()
        _query("nvmlDeviceGetCurrentClocksThrottleReasons", self._card, byref(bits))
        return {name for bit, name in THROTTLE_REASONS.items() if bits.value & bit}

    def compute_pids(self) -> set[int]:
        count, words = c_uint(MAX_PROCESSES), (c_uint * (MAX_PROCESSES * PROCESS_WORDS))()
        if not _query("nvmlDeviceGetComputeRunningProcesses_v3", self._handle, byref(count), words):
            return set()
        return set(words[: count.value * PROCESS_WORDS : PROCESS_WORDS])

    def used_memory_bytes(self) -> int:
        total_free_used = (c_uint64 * 3)()
        _query("nvmlDeviceGetMemoryInfo", self._handle, total_free_used)
        return int(total_free_used[2])

    def _number(self, name: str, which: int) -> int | None:
        value = c_uint()
        return value.value if _query(name, self._card, which, byref(value)) else None


def _query(name: str, handle: c_void_p, *arguments: object) -> bool:
    function = getattr(_library(), name, None)
    return bool(function and handle and function(handle, *arguments) == 0)
