"""Runs the web server and a worker side by side, until asked to stop."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings

from catalog.errors import InputError

HOST = "127.0.0.1"
STOP_TIMEOUT_S = 15
RESTART_DELAY_S = 2

logger = logging.getLogger(__name__)


def require_free_port(port: int) -> None:
    """Granian shares a port with an earlier server instead of failing, so this asks first."""
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used: {error}. Choose one with --port.") from None


def serve(port: int, on_ready: Callable[[], None]) -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    web = _start(
        *("granian", "--interface", "wsgi", "--host", HOST, "--port", str(port)),
        *("--workers", "2", "--blocking-threads", "4", "--workers-kill-timeout", "3"),
        *("--respawn-failed-workers", "--log-level", "warning", "kernelproof.wsgi:application"),
    )
    worker = _start("kernelproof", "worker")
    is_ready = False
    try:
        while not stopping.wait(0.1):
            if web.poll() is not None:
                raise InputError(f"The web server stopped with exit code {web.returncode}.")
            if not is_ready and _is_listening(port):
                is_ready = True
                on_ready()
            if worker.poll() is not None and not stopping.wait(RESTART_DELAY_S):
                logger.warning("The worker exited with %s, and starts again.", worker.returncode)
                worker = _start("kernelproof", "worker")
    finally:
        _stop([web, worker])


def _start(*module_and_arguments: str) -> subprocess.Popen[bytes]:
    # In a session of its own, each is told to stop once, by us, and not by the terminal too.
    return subprocess.Popen(
        [sys.executable, "-m", *module_and_arguments],
        cwd=settings.BASE_DIR,
        # Paths that were relative to our folder would not be to theirs.
        env={
            **os.environ,
            "KERNELPROOF_HOME": str(settings.HOME),
            "KERNELPROOF_RUNNER_PYTHON": settings.RUNNER_PYTHON,
        },
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_TIMEOUT_S)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
