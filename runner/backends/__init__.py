"""What differs between devices: shared memory, the timer and the cache flush."""

from runner.backends.base import Backend
from runner.backends.cpu import CpuBackend
from runner.backends.cuda import CudaBackend

BACKENDS: dict[str, type[Backend]] = {"cpu": CpuBackend, "cuda": CudaBackend}
