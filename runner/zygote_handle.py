"""Starts the Python with PyTorch, in a clean environment, and holds on to it. Service side."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from runner import warm
from runner.sandbox.channel import Channel, ChannelClosed
from runner.sandbox.mounts import FOLDER_VARIABLES, TOOLKIT_VARIABLES
from runner.sandbox.processes import read_tail
from runner.spec import Json, content_digest

# All else in the service's environment, its secrets included, stays behind.
PASSED_VARIABLES = (
    *("PATH", "PYTHONPATH", "CC", "CXX", "TMPDIR", "CUDA_VISIBLE_DEVICES", "OPENBLAS_CORETYPE"),
    *FOLDER_VARIABLES,
    *TOOLKIT_VARIABLES,
)
# Pools of threads and compile workers do not survive a fork, and would blur CPU times.
FIXED_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    # Or LLVM's OpenMP, which conda-forge's PyTorch uses, starts again in each fork and aborts.
    "KMP_INIT_AT_FORK": "FALSE",
    # Or a kernel that allocates its output would pay for fresh pages on every call.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    # Triton then keeps its choices in a kernel's cache, and the judge says when to tune again.
    "TRITON_CACHE_AUTOTUNING": "1",
    "FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED": "1",
    "PYTHONUNBUFFERED": "1",
    "LANG": "C.UTF-8",
}


class RunnerError(Exception):
    """The runner could not give a verdict. This says nothing about the kernel."""


class ZygoteHandle:
    def __init__(self, python: str, cache_dir: Path | None, warm_s: float = 0) -> None:
        """With `warm_s`, the zygote outlasts its last client by that long, and is shared."""
        if sys.platform != "linux":
            raise RunnerError("Kernels can be measured only on Linux.")
        environment = {name: os.environ[name] for name in PASSED_VARIABLES if name in os.environ}
        # Build tools such as ninja are installed beside the interpreter.
        path = [os.path.dirname(python), environment.get("PATH", os.defpath)]
        environment |= {**FIXED_VARIABLES, "PATH": os.pathsep.join(filter(None, path))}
        if cache_dir:
            environment["KERNELPROOF_BYTECODE_DIR"] = str(cache_dir / "bytecode")
        self._is_shared = warm_s > 0
        self._process: subprocess.Popen[bytes] | None = None
        facts = json.dumps([os.geteuid(), python, __file__, environment, warm_s])
        name = f"kernelproof-{content_digest(facts.encode())[-32:]}" if self._is_shared else ""
        if not (name and self._join(name)):
            self._start(python, [name, str(warm_s)], environment)

    def _join(self, name: str) -> bool:
        if (connection := warm.connect(name)) is None:
            return False
        try:
            self._await_greeting(connection)
        except ChannelClosed:
            self.control.close()
            return False
        return True

    def _start(self, python: str, arguments: list[str], environment: dict[str, str]) -> None:
        ours, theirs = socket.socketpair()
        with tempfile.TemporaryFile("a+b") as log:
            try:
                with theirs:
                    self._process = subprocess.Popen(
                        [python, str(Path(__file__).parent), str(theirs.fileno()), *arguments],
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        env=environment,
                        cwd="/",
                        pass_fds=[theirs.fileno()],
                        # Ctrl-C is the service's to handle. The zygote ends by itself.
                        start_new_session=True,
                    )
                self._await_greeting(ours)
            except (OSError, ChannelClosed) as error:
                ours.close()
                cause = read_tail(log.fileno(), 500).strip().rpartition("\n")[2] or str(error)
                raise RunnerError(
                    f"{python} cannot run kernels ({cause}). Set KERNELPROOF_RUNNER_PYTHON to a "
                    "Python that has PyTorch."
                ) from None

    def _await_greeting(self, connection: socket.socket) -> None:
        self.control = Channel(connection)
        # What a probe would answer, if the zygote keeps that.
        self.machine: Json | None = self.control.receive()["machine"]
        self._log = os.fdopen(self.control.received_fds.pop(), "rb")

    def is_alive(self) -> bool:
        """Tell whether the zygote runs. After its greeting, all that can be read is its exit."""
        try:
            self.control.poll(0)
        except ChannelClosed:
            return False
        return True

    def last_words(self, size_bytes: int = 500) -> str:
        return read_tail(self._log.fileno(), size_bytes).strip()

    def close(self) -> None:
        self.control.close()
        self._log.close()
        if self._process and not self._is_shared:
            self._process.wait()
