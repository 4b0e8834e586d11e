"""The wall time of `bench` on six libraries' RMSNorm, beside a plain `do_bench` loop.

    python -m benchmarks.head_to_head

`bench` runs twice in a new home: with empty compile caches, and then with those that it left. The
plain loop has no sandbox, checks nothing, takes one process and times one mode.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from contests.folders import shipped_folder, shipped_libraries
from runner.client import Runner
from runner.spec import MODES

LIBRARIES = ("pytorch", "torch-compile", "liger", "flashinfer", "fla", "flaggems")
SHAPES = ((1, 4096), (256, 4096), (8192, 4096), (65536, 128))
CONTRACT = shipped_folder("rmsnorm")
ADAPTERS = [adapter for adapter in CONTRACT.entrants if adapter.library in LIBRARIES]


@contextmanager
def timed(title: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    print(f"{title}: {time.monotonic() - start:.1f} s", flush=True)


def bench(cache_dir: Path) -> None:
    problem = CONTRACT.problem_for([{"tokens": t, "hidden": h} for t, h in SHAPES])
    rivals = [adapter.rival for adapter in ADAPTERS]
    with closing(Runner(sys.executable, cache_dir=cache_dir)) as runner:
        if (device := runner.machine.first_device("cuda")) is None:
            sys.exit(f"Error: {runner.machine.gpu_fault}")
        results = runner.bench(rivals, problem, device, MODES)
    for rival, own in zip(rivals, results, strict=True):
        reasons = [one["reason"] for one in own if one["status"] != "passed"]
        print(f"  {rival.name}: {len(own) - len(reasons)} of {len(own)} passed", *reasons[:1])


def plain_loop(folder: Path) -> None:
    torch, testing = import_module("torch"), import_module("triton.testing")
    load = import_module("runner.candidate.loading").import_file
    for adapter in ADAPTERS:
        path = folder / f"{adapter.name}.py"
        path.write_bytes(adapter.kernel.files["adapter.py"])
        run = load(adapter.name.replace("-", "_"), path).run
        for tokens, hidden in SHAPES:
            x = torch.randn(tokens + 1, hidden, device="cuda", dtype=torch.bfloat16)
            arguments = x[1:], x[0], 1e-5
            testing.do_bench(lambda run=run, arguments=arguments: run(*arguments))


def main() -> None:
    if sys.argv[1:]:
        plain_loop(Path(sys.argv[1]))
        return
    needed = (shipped_libraries()[name] for name in LIBRARIES)
    if missing := [
        name for one in needed if not find_spec(one.module) for name in one.requirements
    ]:
        sys.exit(f"Error: first run pip install {' '.join(missing)}")
    with tempfile.TemporaryDirectory() as name:
        for caches in ("empty", "warm"):
            with timed(f"bench, {caches} caches"):
                bench(Path(name, "cache"))
        environment = os.environ | {"HOME": name, "TORCHINDUCTOR_CACHE_DIR": f"{name}/inductor"}
        for caches in ("empty", "warm"):
            with timed(f"do_bench, {caches} caches"):
                command = [sys.executable, "-m", "benchmarks.head_to_head", name]
                subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
