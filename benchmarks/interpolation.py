"""Compares ways to interpolate, on NVIDIA's times for vLLM on an H100. It needs no GPU.

    python -m benchmarks.interpolation HOME

HOME has the contracts, and `import aiconfigurator`. Each sweep keeps only the sizes that we ship,
and the others between them are estimated.
"""

import math
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator

import django

from benchmarks.importing import environment
from contests.contract import Contract
from planning.interpolation import Sizes, neighbours_of, weighted, work_of
from runner.spec import Json

BATCHES, PROMPTS = (1, 8, 64, 256), (512, 2048, 8192)
WIDTHS = [2048, 4096, 5120, 6144, 7168, 12288, 16384, 65536]
HEADS = {"head_dim": 128, "q_heads": [16, 32, 64], "kv_heads": [4, 8]}
# The contract, the axis, its kept sizes, and the shapes of usual models.
SWEEPS: list[tuple[str, str, tuple[int, ...], Json]] = [
    ("gemm", "m", BATCHES, {"n": WIDTHS, "k": WIDTHS}),
    ("gemm", "m", (256, 8192), {"n": WIDTHS, "k": WIDTHS}),
    ("gemm-fp8", "m", BATCHES, {"n": WIDTHS, "k": WIDTHS}),
    ("moe", "tokens", BATCHES, {}),
    ("attention-decode", "batch", BATCHES, HEADS | {"context": [1024, 2048, 4096]}),
    ("attention-prefill", "tokens", PROMPTS, HEADS),
]


def errors_of(
    contract: Contract, case: Json, axis: str, times: dict[int, float], kept: tuple[int, ...]
) -> Iterator[tuple[str, float]]:
    known: dict[Sizes, float] = {(size,): times[size] for size in kept if size in times}
    for size in times.keys() - {*kept}:
        in_work = neighbours_of((size,), [*known], lambda s: work_of(contract, case | {axis: s[0]}))
        in_size = neighbours_of((size,), [*known], lambda s: s[0])
        in_logarithm = neighbours_of((size,), [*known], lambda s: math.log(s[0]))
        if in_work and in_size and in_logarithm:
            logarithms = {sizes: math.log(time) for sizes, time in known.items()}
            estimates = {
                "work": weighted(in_work, known),
                "size": weighted(in_size, known),
                "log-log": math.exp(weighted(in_logarithm, logarithms)),
            }
            yield from ((way, abs(one / times[size] - 1)) for way, one in estimates.items())


def main() -> None:
    from catalog.contracts import stored_contracts
    from evidence.reported.lookup import ReportedTimes

    contracts = {one.name: one for one in stored_contracts()}
    for name, axis, kept, shapes in SWEEPS:
        lines: dict[str, dict[int, float]] = defaultdict(dict)
        cases, errors = {}, defaultdict(list)
        for time in ReportedTimes(contracts[name]).find("H100", shapes, limit=10**6)[0]:
            if time.table.engine == "vLLM":
                key = str((time.version, time.kernel, time.conditions, time.case | {axis: 0}))
                lines[key][time.case[axis]], cases[key] = time.latency_ns, time.case
        for key, times in lines.items():
            for way, error in errors_of(contracts[name], cases[key], axis, times, kept):
                errors[way].append(error)
        figures = (
            f"{way} {statistics.median(own):.1%} ({statistics.quantiles(own, n=10)[-1]:.0%})"
            for way, own in errors.items()
        )
        print(f"{name}, {axis} from {kept}, {len(errors['work']):,} points: {', '.join(figures)}")
    print("Each is the median error, with the 90th percentile.")


if __name__ == "__main__":
    os.environ.update(environment(sys.argv[1]))
    django.setup()
    main()
