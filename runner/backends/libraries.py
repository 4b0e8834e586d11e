"""Finds NVIDIA's shared libraries, preferring the copies that PyTorch was built against."""

import ctypes
import sys
from pathlib import Path

from runner.result import Verdict


def load_toolkit_library(stem: str) -> ctypes.CDLL:
    maps = Path("/proc/self/maps").read_text().splitlines()
    paths = [line.split(maxsplit=5)[-1] for line in maps if f"/{stem}.so" in line]
    for folder in sys.path:
        paths += map(str, Path(folder).glob(f"nvidia/*/lib/{stem}.so*"))
    try:
        return ctypes.CDLL(paths[0] if paths else f"{stem}.so")
    except OSError as error:
        raise Verdict("unsupported", f"This worker cannot load {stem}: {error}") from None
