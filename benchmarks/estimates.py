"""Sets a plan's estimates at unmeasured sizes beside what `bench` measures there.

    python -m benchmarks.estimates [--sizes 30] [--home DIR] [--gpu H100] [--model CONFIG]...

It draws batches from 2 to 255, evenly in their logarithm, and for each one estimated row of one
model's decode step. The seed is fixed, so the sizes are not chosen by their errors.
"""

import argparse
import json
import random
import statistics
import tempfile
from collections import defaultdict

from benchmarks.importing import answer_of
from contests.case_text import case_text
from evidence.units import format_duration
from runner.spec import Json

MODELS = ["llama-3.1-8b", "qwen3-30b-a3b"]
LEAST_BATCH, MOST_BATCH = 2, 255
DRAWS_FOR_EACH_SIZE = 5


def draw_rows(home: str, options: argparse.Namespace) -> tuple[list[Json], str]:
    """Return the rows, and their mode."""
    draw, rows, mode = random.Random(0), {}, ""
    for _ in range(DRAWS_FOR_EACH_SIZE * options.sizes):
        batch = round(LEAST_BATCH * (MOST_BATCH / LEAST_BATCH) ** draw.random())
        flags = (f"--batch={batch}", f"--context={options.context}", f"--gpu={options.gpu}")
        plan = answer_of(home, "model", draw.choice(options.model or MODELS), "--local", *flags)
        estimated = [r for r in plan["operations"] if r["estimate"] and r["estimate"]["library"]]
        if estimated:
            row, mode = draw.choice(sorted(estimated, key=lambda one: one["role"])), plan["mode"]
            rows[row["contract"], json.dumps(row["case"])] = row
        if len(rows) == options.sizes:
            return [*rows.values()], mode
    raise SystemExit(f"Error: only {len(rows)} sizes have an estimate on {options.gpu}.")


def measure(home: str, rows: list[Json], mode: str, device: str) -> list[Json]:
    """Return the results of each estimated kernel's library on its cases."""
    by_contract = defaultdict(list)
    for row in rows:
        by_contract[row["contract"]].append(row)
    results = []
    for contract, own in by_contract.items():
        flags = [f"--case={case_text(row['case'])}" for row in own]
        flags += {f"--library={row['estimate']['library']['name']}" for row in own}
        bench = answer_of(home, "bench", contract, f"--mode={mode}", f"--device={device}", *flags)
        print(f"{contract}: measured on {bench['device']} in {bench['wallSeconds']} s", flush=True)
        results += bench["results"]
    return results


def report(rows: list[Json], results: list[Json]) -> None:
    errors = []
    for row in rows:
        estimate = row["estimate"]
        result = next(
            one
            for one in results
            if one["kernel"] == estimate["slug"] and row["case"].items() <= one["case"].items()
        )
        found = result["status"]
        if result["status"] == "passed":
            errors.append(abs(error := estimate["latencyNs"] / result["medianNs"] - 1))
            found = f"measured {format_duration(result['medianNs'])}, off by {error:+.1%}"
        stated = "unknown" if estimate["error"] is None else f"{estimate['error']:.1%}"
        print(
            f"{estimate['slug']} {case_text(row['case'])}: estimated "
            f"{format_duration(estimate['latencyNs'])} with an error of {stated}, {found}"
        )
    print(
        f"{len(errors)} of {len(rows)} sizes have a time. The median error is "
        f"{statistics.median(errors):.1%}, and the largest {max(errors):.1%}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, default=30)
    parser.add_argument("--home", help="Its catalog and compile caches. By default a new one.")
    parser.add_argument("--gpu", default="H100", help="This machine's, or `cpu`.")
    parser.add_argument("--model", action="append", help=f"By default {' and '.join(MODELS)}.")
    parser.add_argument("--context", type=int, default=2048)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as new_home:
        home = options.home or new_home
        rows, mode = draw_rows(home, options)
        report(rows, measure(home, rows, mode, "cpu" if options.gpu == "cpu" else "cuda"))
