"""Shortens Triton's tuning in a job that times nothing, and so throws the tuner's choices away."""

from contextlib import suppress
from importlib import import_module
from typing import Any


def hurry_tuning() -> None:
    """Every setting is still compiled and run, but only a few times."""
    # A tuner wants the GPU for 125 ms for each setting, which takes seconds when jobs share it.
    with suppress(ImportError):
        testing: Any = import_module("triton.testing")
        do_bench = testing.do_bench

        def hurried(fn: Any, warmup: float = 0, rep: float = 0, *args: Any, **kwargs: Any) -> Any:
            return do_bench(fn, 0, 0, *args, **kwargs)

        testing.do_bench = hurried
