"""Times `generate` on whole models with random weights, with and without a package's `apply`.

    kernelproof model llama-3.1-8b --gpu H100 --vendor best_kernels
    python -m benchmarks.whole_model llama-3.1-8b=best_kernels

Each side of each row has a process. They all compile side by side, on stand-ins for the weights,
and then take turns to be timed. It needs the package's requirements and `transformers`.
"""

import argparse
import gc
import importlib
import json
import multiprocessing
import os
import statistics
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from planning.shipped import SHIPPED_MODELS
from runner.spec import Json

BASELINE = "transformers"
# A step's time is that from the 8th token to the 72nd, over 64. The first 8 are compared.
FIRST_TOKENS, TIMED_TOKENS, PROFILED_TOKENS = 8, 64, 8
# Of the logits, as a root mean square. The sides round at different points in each layer.
MAX_ERROR = 0.06
# A prefill of more sequences needs so much memory that only one process may warm it up at a time.
MAX_SHARED_BATCH = 8
# Rows that compile no model are soon warm, so only so many of them hold memory at once.
MAX_QUICK_ROWS = 2


@dataclass(frozen=True)
class Row:
    batch: int
    is_static: bool = True
    is_prefill: bool = False

    @property
    def compiles(self) -> bool:
        return self.is_static and not self.is_prefill


ROWS = {
    "decode-1": Row(1),
    "decode-5": Row(5),
    "decode-24": Row(24),
    "prefill": Row(1, is_prefill=True),
    "uncompiled-1": Row(1, is_static=False),
    "uncompiled-5": Row(5, is_static=False),
}


class Side:
    """One model, with or without a package, and one row's call of `generate`."""

    def __init__(self, config: Json, folder: Path | None, row: Row, options: Any) -> None:
        transformers = importlib.import_module("transformers")
        self.row, self.device, self.package = row, options.device, None
        theirs = transformers.AutoConfig.for_model(**config)
        with torch.device("meta"):
            self.model = transformers.AutoModelForCausalLM.from_config(theirs, dtype=torch.bfloat16)
        self.model.eval().generation_config.update(eos_token_id=None, pad_token_id=0)
        decoder = self.model.model
        decoder.rotary_emb = type(decoder.rotary_emb)(theirs).to(self.device)
        self._stand_in_for_weights()
        if folder:
            sys.path.insert(0, str(folder.parent))
            self.package = importlib.import_module(folder.name)
            self.left_alone = self.package.apply(self.model)
        tokens = options.prompt if row.is_prefill else options.context
        drawn = torch.randint(
            theirs.vocab_size,
            (row.batch, tokens + FIRST_TOKENS),
            generator=torch.Generator().manual_seed(0),
        )
        self.prompts, self.forced = drawn.to(self.device).split([tokens, FIRST_TOKENS], 1)
        # Prompts are padded on the left, and have from a quarter of the tokens to all of them.
        padding = torch.linspace(0, tokens * 3 / 4, row.batch).long()
        self.mask = (torch.arange(tokens) >= padding[:, None]).long().to(self.device)

    def _stand_in_for_weights(self) -> None:
        """Lay every layer's weights in one small buffer. A compiler sees only their shapes."""
        decoder = self.model.model
        parts = [decoder.embed_tokens, *decoder.layers, decoder.norm, self.model.lm_head]
        count = max(sum(one.numel() for one in part.parameters()) for part in parts)
        shared = torch.empty(count, dtype=torch.bfloat16, device=self.device).normal_(std=0.02)
        for part in parts:
            shapes = {name: one.shape for name, one in part.named_parameters()}
            sizes = [shape.numel() for shape in shapes.values()]
            pieces = zip(shapes, shared[: sum(sizes)].split(sizes), strict=True)
            part.load_state_dict({n: one.view(shapes[n]) for n, one in pieces}, assign=True)

    def draw_weights(self) -> None:
        torch.manual_seed(0)
        for name, weight in self.model.named_parameters():
            weight.data = drawn = torch.ones(weight.shape, dtype=weight.dtype, device=self.device)
            if drawn.dim() > 1:
                # An average of many values is small, and a fault in attention would hardly show.
                gain = 3 if "v_proj" in name else 1
                drawn.normal_(std=1 if "embed" in name else gain * drawn.shape[-1] ** -0.5)
        if self.package:
            self.package.apply(self.model)

    def drop_weights(self) -> None:
        gc.collect()
        for weight in self.model.parameters():
            weight.data = weight.new_zeros(1).expand(weight.shape)
        torch.cuda.empty_cache()

    def generate(self, events: dict[int, Callable[[], object]]) -> list[torch.Tensor]:
        """Return the first tokens' logits. Each event follows the token of its number."""
        logits: list[torch.Tensor] = []

        def watch(tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            number = tokens.shape[1] - self.prompts.shape[1] + 1
            if number <= FIRST_TOKENS:
                # Both sides must go on with the same tokens, or their logits would part ways.
                logits.append(scores.cpu())
                scores = scores.scatter(1, self.forced[:, number - 1, None], torch.inf)
            if number in events:
                events[number]()
            return scores

        self.model.generate(
            self.prompts,
            attention_mask=self.mask,
            do_sample=False,
            max_new_tokens=1 if self.row.is_prefill else FIRST_TOKENS + TIMED_TOKENS,
            logits_processor=[watch],
            **({"cache_implementation": "static"} if self.row.is_static else {}),
        )
        return logits

    def between(self, start: Callable[[], object], end: Callable[[], object], steps: int) -> Any:
        """Call them around a prefill, or around so many decode steps."""
        if self.row.is_prefill:
            start()
            return self.generate({1: end})
        return self.generate({FIRST_TOKENS: start, FIRST_TOKENS + steps: end})

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def measure(self, repeats: int) -> Json:
        times: list[float] = []

        def mark() -> None:
            self.wait()
            times.append(time.perf_counter())

        if self.row.is_prefill:
            # The first call asks the driver for its memory. A decode's first tokens do that.
            self.generate({})
        for _ in range(repeats):
            logits = self.between(mark, mark, TIMED_TOKENS)
        steps = 1 if self.row.is_prefill else TIMED_TOKENS
        spans = zip(times[::2], times[1::2], strict=True)
        all_ms = [round((end - start) * 1000 / steps, 3) for start, end in spans]
        return {
            "ms": round(statistics.median(all_ms), 3),
            "allMs": all_ms,
            "logits": torch.cat(logits).numpy(),
        }

    def profile_lines(self, step_ms: float) -> list[str]:
        profile = torch.profiler.profile()

        def stop() -> None:
            self.wait()
            profile.stop()

        self.between(profile.start, stop, PROFILED_TOKENS)
        steps = 1 if self.row.is_prefill else PROFILED_TOKENS
        gpu_us, host_us, counts = Counter[str](), Counter[str](), Counter[str]()
        for event in profile.key_averages():
            counts[event.key] = event.count // steps
            if event.device_type.name == "CPU":
                host_us[event.key] += round(event.self_cpu_time_total / steps)
            elif not event.is_user_annotation:
                gpu_us[event.key] += round(event.self_device_time_total / steps)
        busy_ms = gpu_us.total() / 1000
        lines = [f"  GPU busy {busy_ms:.2f} ms, and idle for {1 - busy_ms / step_ms:.0%} of a step"]
        for place, times in (("GPU", gpu_us.most_common(20)), ("host", host_us.most_common(8))):
            lines += [f"  {place:4} {us:7,} µs {counts[n]:4} calls  {n[:90]}" for n, us in times]
        if self.package:
            taken = {
                f"  {one['mode']} {one['function']} {[*one['case'].values()]}: {one['kernel']}"
                for one in self.package.report()
                if one["mode"] != "eager" or self.row.is_prefill
            }
            lines += [*sorted(taken), f"  Left alone: {self.left_alone}"]
        return lines


def serve(pipe: Connection, lock: Any, places: Any, *arguments: Any) -> None:
    """Warm up and say so, wait for a turn, and send the result. An error is sent as text."""
    row, options = arguments[-2:]
    importlib.import_module("transformers.generation.utils")
    warnings.filterwarnings("ignore", "Warning: Profiler clears")
    try:
        has_place = not row.compiles and places.acquire(timeout=options.patience_s / 2)
        side = Side(*arguments)
        is_large = row.batch > MAX_SHARED_BATCH
        has_lock = is_large and lock.acquire(timeout=options.patience_s / 3)

        def after_prefill() -> None:
            torch.cuda.empty_cache()
            if has_lock:
                lock.release()

        side.generate({1: after_prefill})
        side.drop_weights()
        if has_place:
            places.release()
        pipe.send({"readyAt": time.time(), "idleMib": torch.cuda.memory_reserved() // 2**20})
        pipe.recv()
        side.draw_weights()
        result = side.measure(options.repeats)
        pipe.send(result)
        pipe.send({"lines": side.profile_lines(result["ms"]) if options.profile else []})
    except Exception:
        pipe.send({"error": traceback.format_exc(limit=-8)})


def answer(pipe: Connection, timeout_s: float) -> Json:
    try:
        return pipe.recv() if pipe.poll(max(timeout_s, 0)) else {"error": "It took too long."}
    except EOFError:
        return {"error": "Its process ended."}


def logit_error(logits: Any, expected: Any) -> float:
    """Take the median token, since a tie among experts may send a few another way."""
    ours, theirs = torch.from_numpy(logits), torch.from_numpy(expected)
    return round(float(((ours - theirs).norm(dim=1) / theirs.norm(dim=1)).median()), 4)


def config_of(model: str, options: Any) -> Json:
    shipped = {one.slug: one.config for one in SHIPPED_MODELS}
    config = dict(shipped.get(model) or json.loads(Path(model).read_bytes()))
    config["max_position_embeddings"] = 2 * max(options.prompt, options.context + TIMED_TOKENS)
    if config["model_type"] == "qwen3_moe":
        config.setdefault("norm_topk_prob", True)
    return config | ({"num_hidden_layers": options.layers} if options.layers else {})


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pairs", nargs="+", metavar="MODEL=DIR", help="A shipped model or a config, and a package.")
    add("--rows", nargs="+", choices=ROWS, default=[*ROWS])
    add("--layers", type=int, help="Fewer than the model has, for a short trial.")
    add("--profile", action="store_true", help="Say where each side's time goes.")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--context", type=int, default=2048, help="The longest prompt before decoding.")
    add("--prompt", type=int, default=8192, help="For the prefill.")
    add("--repeats", type=int, default=3)
    add("--patience-s", type=float, default=900, help="For the compiles, and for each turn.")
    return parser.parse_args()


def main() -> None:
    options, began = parse_options(), time.time()
    # The processes use the cores between them.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    folders: dict[str, dict[str, Path | None]] = {}
    for model, _, folder in (pair.rpartition("=") for pair in options.pairs):
        folders.setdefault(model, {BASELINE: None})[folder] = Path(folder).resolve()
    spawning = multiprocessing.get_context("spawn")
    gates, workers = (spawning.Lock(), spawning.Semaphore(MAX_QUICK_ROWS)), {}
    for model, sides in folders.items():
        # The largest batch comes last, when the other processes have given back their memory.
        for row in sorted(options.rows, key=lambda name: ROWS[name].batch):
            for side, path in sides.items():
                pipe, theirs = spawning.Pipe()
                given = (theirs, *gates, config_of(model, options), path, ROWS[row], options)
                (process := spawning.Process(target=serve, args=given, daemon=True)).start()
                theirs.close()
                workers[model, row, side] = process, pipe
    results = {}
    for key, (process, pipe) in workers.items():
        results[key] = answer(pipe, began + options.patience_s - time.time())
        if "error" in results[key]:
            process.kill()
    for (model, row, side), (process, pipe) in workers.items():
        result, profile = results[model, row, side], {}
        if "error" not in result:
            result["readyAfterS"] = round(result.pop("readyAt") - began)
            pipe.send("Your turn")
            result |= answer(pipe, options.patience_s)
        if "error" not in result:
            profile = answer(pipe, options.patience_s)
            if "ms" in (baseline := results[model, row, BASELINE]) and side != BASELINE:
                result["speedUp"] = round(baseline["ms"] / result["ms"], 2)
                result["logitError"] = logit_error(result["logits"], baseline["logits"])
        process.kill()
        process.join()
        shown = {key: value for key, value in result.items() if key not in ("logits", "error")}
        heading = {"model": model, "row": row, "side": side, "atS": round(time.time() - began)}
        errors = [one["error"] for one in (result, profile) if "error" in one]
        print(json.dumps(heading | shown), *profile.get("lines", []), *errors, sep="\n", flush=True)
    if any("error" in one or not one.get("logitError", 0) < MAX_ERROR for one in results.values()):
        sys.exit(f"A row failed, or its logits differ by {MAX_ERROR:.0%} or more.")


if __name__ == "__main__":
    main()
