"""Sets a plan's sum for vLLM's kernels beside the decode step of vLLM itself, on one GPU.

    python -m benchmarks.vllm_step [--python PYTHON-WITH-VLLM] [--model NAME]... [--batch N]...

It also lists the kernels that a step ran, beside the plan's rows, to show what the plan misses.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import vllm_engine
from benchmarks.importing import answer_of
from evidence.units import format_duration
from planning.traces.timing import read_trace
from runner.spec import Json

SHIPPED_MODELS = Path(__file__).parents[1] / "planning/shipped_models.json"
# Each with its class, which a plan does not need.
MODELS = {"llama-3.1-8b": "LlamaForCausalLM", "qwen3-30b-a3b": "Qwen3MoeForCausalLM"}
# Beside Qwen's weights, an H100 has no room for the cache of 64 sequences.
BATCHES = [1, 8, 32]
LISTED_KERNELS = 20


def run_engine(python: str, name: str, batches: list[int], folder: Path) -> Json:
    """Return the seconds of a step by batch, and leave two traces of each in `folder`."""
    models = json.loads(SHIPPED_MODELS.read_text())
    config = next(one["config"] for one in models if one["slug"] == name)
    config |= {"architectures": [MODELS[name]], "max_position_embeddings": vllm_engine.MAX_TOKENS}
    (folder / "config.json").write_text(json.dumps(config))
    command = [python, "-P", vllm_engine.__file__, str(folder), *map(str, batches)]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return dict(json.loads((folder / vllm_engine.STEPS_NAME).read_text()))


def kernels_of_a_step(folder: Path, batch: int) -> list[tuple[str, float]]:
    """Return each kernel's nanoseconds. The two traces differ by decode steps alone."""
    times: Counter[str] = Counter()
    fewer, more = vllm_engine.TRACED_TOKENS
    for tokens, sign in ((more, 1), (fewer, -1)):
        for one in read_trace(folder / f"{batch}-{tokens}.json").operators:
            times[one.operator.name] += sign * one.time_ns
    return [(name, time_ns / (more - fewer)) for name, time_ns in times.most_common()]


def report(plan: Json, real_ns: float, kernels: list[tuple[str, float]]) -> None:
    timed = [row for row in plan["operations"] if row["vllm"]]
    rows = Counter[str]()
    for row in timed:
        rows[row["role"]] += row["vllm"]["latencyNs"] * row["callsPerStep"]
    lacking = [row["role"] for row in plan["operations"] if not row["vllm"]]
    print(
        f"  vLLM's step takes {format_duration(real_ns)}, of which its kernels take "
        f"{format_duration(sum(time_ns for _, time_ns in kernels))}.\n"
        f"  The plan's sum is {format_duration(rows.total())}: {rows.total() / real_ns - 1:+.1%}."
        + f" It lacks {', '.join(lacking)}."
        * bool(lacking)
    )
    for title, times in (("Planned", rows.most_common()), ("Traced", kernels[:LISTED_KERNELS])):
        print(f"  {title}:", *(f"{format_duration(ns):>12}  {n}" for n, ns in times), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="One that has vLLM.")
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--batch", action="append", type=int)
    parser.add_argument("--gpu", default="H100", help="This machine's.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        for name in options.model or MODELS:
            (folder := Path(home, name)).mkdir()
            steps_s = run_engine(options.python, name, options.batch or BATCHES, folder)
            for batch, step_s in steps_s.items():
                flags = (f"--batch={batch}", f"--context={vllm_engine.CONTEXT}", "--mode=graph")
                plan = answer_of(home, "model", name, "--local", f"--gpu={options.gpu}", *flags)
                print(f"{name}, batch {batch}, on {plan['gpu']}")
                report(plan, step_s * 1e9, kernels_of_a_step(folder, int(batch)))
