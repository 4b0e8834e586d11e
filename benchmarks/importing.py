"""Runs commands in processes of their own, and prints their wall time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any


def environment(home: str) -> dict[str, str]:
    embedded = dict.fromkeys(("DATABASE_URL", "CELERY_BROKER_URL"), "")
    own = {"KERNELPROOF_HOME": home, "DJANGO_SETTINGS_MODULE": "kernelproof.settings"}
    return os.environ | embedded | own


def measured(home: str, *arguments: str) -> dict[str, float]:
    command = [sys.executable, "-m", "kernelproof", *arguments]
    start = time.monotonic()
    process = subprocess.Popen(command, env=environment(home), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(1)
    wall_s, cpu_s = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    return {"wallS": wall_s, "cpuS": cpu_s, "peakMiB": usage.ru_maxrss / 1024}


def answer_of(home: str, *arguments: str) -> Any:
    """Return a command's report."""
    command = [sys.executable, "-m", "kernelproof", *arguments, "--json"]
    done = subprocess.run(command, env=environment(home), stdout=subprocess.PIPE)
    return json.loads(done.stdout) if done.returncode == 0 else sys.exit(1)


def described(cost: dict[str, float]) -> str:
    return "{wallS:.1f} s ({cpuS:.1f} s of CPU), {peakMiB:.0f} MiB".format(**cost)


def timed(name: str, home: str, *arguments: str) -> None:
    print(f"{name}: {described(measured(home, *arguments))}")


def import_twice(format_name: str, location: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        for name in ("first import", "second import"):
            timed(name, home, "import", format_name, location)
