"""What a device must offer to have kernels timed on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from runner.backends.span import Activity
from runner.result import Ceilings, Device, Verdict
from runner.sampling import SamplingPlan


@dataclass(frozen=True)
class Arena:
    """Memory that the judge and one candidate both map. It holds nothing but a call's tensors."""

    address: int
    size_bytes: int
    release: Callable[[], None]


@dataclass(frozen=True)
class TimerReading:
    """One call, as the timer in the calling process saw it."""

    # All of the call's device activity, first start to last end. Zero if there was none.
    device_ns: int
    # From the call until the device was idle again, and until the function returned.
    wait_ns: int
    host_ns: int
    # How long the device was held busy so that the host could get ahead of it.
    hold_ns: int


class NotCapturable(Exception):
    """The kernel cannot be recorded in a graph."""


class Backend(ABC):
    loop_timer: ClassVar[str]
    timer: ClassVar[str]
    cache: ClassVar[str]
    plan: ClassVar[SamplingPlan]
    # What the judge's clock may read for an honest call, beyond the overhead that it calibrates.
    clock_slack_ns: ClassVar[int]

    def __init__(self, device: Device) -> None:
        self.device = device
        self.torch_device = torch.device(device["kind"])
        # Set after a failure that leaves this process unfit for more calls.
        self.is_spoiled = False

    @staticmethod
    @abstractmethod
    def find_devices() -> list[Device]: ...

    @abstractmethod
    def create_arena(self, size_bytes: int) -> tuple[Arena, int]:
        """A new arena, and a descriptor with which another process can open it."""

    @abstractmethod
    def open_arena(self, fd: int, size_bytes: int) -> Arena: ...

    @abstractmethod
    def wrap(self, address: int, size_bytes: int) -> torch.Tensor:
        """A byte tensor over memory that PyTorch does not own."""

    @abstractmethod
    def copy(self, target_address: int, source_address: int, size_bytes: int) -> None:
        """Copies without PyTorch, whose operators a kernel can override."""

    @abstractmethod
    def fill(self, address: int, byte: int, size_bytes: int) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def flush_cache(self) -> None: ...

    @abstractmethod
    def leave_room(self, max_cached_share: float = 0.3) -> None:
        """Free PyTorch's cached memory if it is large, so that the judge starves no kernel."""

    def forget_peak_memory(self) -> None:
        """Give PyTorch's cached memory back to the device, and start a new peak."""
        return

    def peak_memory_bytes(self) -> int | None:
        """Return the most that this process's tensors have held, where that is counted."""
        return None

    def others_memory_bytes(self) -> int | None:
        """Return the device's used memory, less this process's tensors and their cache."""
        return None

    @abstractmethod
    def start_timer(self) -> None: ...

    @abstractmethod
    def stop_timer(self) -> None: ...

    @abstractmethod
    def start_profile(self) -> None:
        """From now on, keep what each call launches."""

    @abstractmethod
    def last_activities(self) -> list[Activity]:
        """Return what the call that `read_timer` last read had launched, in order."""

    @abstractmethod
    def call(self, function: Callable[[], Any], hold_ns: int) -> Any:
        """Runs `function` to the end of its device work, behind a hold of `hold_ns`."""

    @abstractmethod
    def loop(self, function: Callable[[], Any], hold_ns: int) -> Any:
        """Run `function` like `call`, but timed from its start to its end, with no tracing."""

    def take_pending_error(self) -> int:
        """Return and clear the code of an error that a launch left for the next to raise."""
        return 0

    def capture(self, functions: Sequence[Callable[[], Any]]) -> Callable[[], list[Any]]:
        """Record the calls in a graph. Return a function that replays it and gives the outputs."""
        raise Verdict("unsupported", "Only a GPU has graphs.")

    def call_unseen(self, function: Callable[[], Any], hold_ns: int) -> Any:
        """Run `function` for the witness, which must see no work of the harness's."""
        return function()

    def copy_unseen(self, target_address: int, source_address: int, size_bytes: int) -> None:
        self.copy(target_address, source_address, size_bytes)

    @abstractmethod
    def read_timer(self) -> TimerReading:
        """Return the last call's time. Later work, but for `copy` and `fill`, is charged to it."""

    @abstractmethod
    def measure_ceilings(self, *, with_flops: bool) -> Ceilings: ...

    def time_cold(self, function: Callable[[], Any], hold_ns: int) -> TimerReading:
        """Times trusted code in this process, the way a kernel is timed in its own."""
        self.call(function, hold_ns)
        return self.read_timer()
