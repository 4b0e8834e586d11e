"""Times and traces vLLM's decode step for `vllm_step`, in a Python that needs only vLLM.

    python vllm_engine.py FOLDER BATCH...

FOLDER has a `config.json`, and the weights are random. A step's time is the difference between
generating many tokens and few, over the same cached prompts.
"""

import json
import os
import random
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

CONTEXT, MAX_TOKENS = 2048, 4096
TIMED_TOKENS, TRACED_TOKENS = (8, 72), (4, 12)
REPEATS = 3
STEPS_NAME = "steps.json"


def generate_s(engine: Any, prompts: list[dict[str, list[int]]], tokens: int) -> float:
    # A plan's step ends in top-p sampling too.
    sampling = import_module("vllm").SamplingParams(
        max_tokens=tokens, top_p=0.9, ignore_eos=True, detokenize=False
    )
    start = time.perf_counter()
    engine.generate(prompts, sampling, use_tqdm=False)
    return time.perf_counter() - start


def main(folder: Path, batches: list[int]) -> None:
    # The profiler sees only its own process.
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    vllm, profiler = import_module("vllm"), import_module("torch.profiler")
    engine = vllm.LLM(
        str(folder),
        load_format="dummy",
        dtype="bfloat16",
        skip_tokenizer_init=True,
        max_model_len=MAX_TOKENS,
        max_num_seqs=max(batches),
        gpu_memory_utilization=0.92,
    )
    (fewer, more), draw, steps_s = TIMED_TOKENS, random.Random(0), {}
    length = CONTEXT - (fewer + more) // 2
    for batch in batches:
        prompts = [{"prompt_token_ids": draw.choices(range(10**5), k=length)} for _ in range(batch)]
        generate_s(engine, prompts, fewer)
        steps_s[batch] = statistics.median(
            (generate_s(engine, prompts, more) - generate_s(engine, prompts, fewer))
            / (more - fewer)
            for _ in range(REPEATS)
        )
    # The profiler may slow later launches, so all timing comes first.
    for batch in batches:
        prompts = [{"prompt_token_ids": draw.choices(range(10**5), k=length)} for _ in range(batch)]
        generate_s(engine, prompts, 1)
        for tokens in TRACED_TOKENS:
            with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
                generate_s(engine, prompts, tokens)
            profile.export_chrome_trace(str(folder / f"{batch}-{tokens}.json"))
    (folder / STEPS_NAME).write_text(json.dumps(steps_s))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [*map(int, sys.argv[2:])])
