"""Measures what each function of a dispatch package adds to a call, on the CPU.

    python -m benchmarks.dispatch best_kernels

The chosen kernel is replaced by a function that does nothing, and that function's own time is
subtracted. The tensors have the shapes of each contract's first test.
"""

import argparse
import importlib
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from contests.folders import ContractFolder, shipped_folder, shipped_names
from runner.formats.contract import call_by_name
from runner.spec import Json

ROUNDS, CALLS_IN_A_ROUND = 31, 5000


def arguments_of(folder: ContractFolder, test: int = 0) -> Json:
    """Return the inputs of one of the contract's tests, by name."""
    reference: Json = {}
    exec(folder.problem.files["reference.py"], reference)
    case = folder.contract.complete(folder.problem.tests[test].args | {"dtype": "bf16"})
    given = case | {"dtype": torch.bfloat16, "device": "cpu"}
    absent = dict.fromkeys(one.name for one in folder.contract.inputs if not one.is_in(case))
    for name in ("static_inputs", "inputs"):
        given |= (call_by_name(reference[name], given) if name in reference else {}) | absent
    return {one.name: given[one.name] for one in folder.contract.inputs if one.is_in(case)}


def added_ns(function: Callable[..., Any], known: dict[Any, Any], arguments: list[Any]) -> float:
    def nothing(*_: Any) -> None:
        pass

    def call_ns(called: Callable[..., Any]) -> float:
        # The thread's own clock leaves out the time that other processes take.
        timer = timeit.Timer(lambda: called(*arguments), timer=time.thread_time)
        return timer.timeit(CALLS_IN_A_ROUND) * 1e9 / CALLS_IN_A_ROUND

    function(*arguments)
    known.update(dict.fromkeys(known, nothing))
    return statistics.median(call_ns(function) - call_ns(nothing) for _ in range(ROUNDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="+", type=Path, metavar="package")
    folders = [folder.resolve() for folder in parser.parse_args().packages]

    for folder in folders:
        sys.path.insert(0, str(folder.parent))
        package = importlib.import_module(folder.name)
        for contract in shipped_names():
            if function := getattr(package, name := contract.replace("-", "_"), None):
                known = getattr(package._winners, name.upper()).known
                arguments = [*arguments_of(shipped_folder(contract)).values()]
                usual_ns = added_ns(function, known, arguments)
                with torch.no_grad():
                    inference_ns = added_ns(function, known, arguments)
                print(f"{name:20} {usual_ns:6,.0f} ns, and {inference_ns:6,.0f} under no_grad")


if __name__ == "__main__":
    main()
