"""What to ask for. The same catalog always gives the same steps."""

import random
import sqlite3
from contextlib import closing
from itertools import cycle, islice, product
from pathlib import Path
from urllib.parse import urlencode

from contests.folders import shipped_names

SUBJECTS = (
    *("rmsnorm", "layernorm", "softmax", "matmul", "gemv", "prefix sum", "histogram", "rope"),
    *("atention", "paged attention decode", "mixture of experts", "conv2d", "sampling", "sort"),
    *("mla", "vector add", "nvfp4 gemm", "swiglu", "cumsum", "grayscale"),
)
PHRASINGS = ("{}", "{} bf16", "{} H100", "{} 4096", "fastest {} on B200", "{} fp16 L4", "best {}")
# Every release has these.
MODELS = ("llama-3.1-8b", "qwen3-30b-a3b")
BATCHES = (1, 8, 64)
WRITE_COUNT = 6


def steps_by_title(database: Path, hit_count: int) -> dict[str, list[str]]:
    with closing(sqlite3.connect(database)) as connection:
        kernels, operations = (
            [slug for (slug,) in connection.execute(f"SELECT slug FROM {table} ORDER BY slug")]
            for table in ("catalog_implementation", "catalog_operation")
        )
    contracts = [one.removeprefix("contract-") for one in operations if one.startswith("contract-")]
    # A home that was never served has none yet, and its probe loads ours.
    contracts = contracts or [*shipped_names()]
    searches = [phrasing.format(subject) for phrasing, subject in product(PHRASINGS, SUBJECTS)]
    paths = {
        "Implementation JSON": [f"/api/v1/implementations/{slug}" for slug in kernels],
        "Implementation page": [f"/implementations/{slug}" for slug in kernels],
        "Operation page": [f"/operations/{slug}" for slug in operations],
        "Search": [f"/api/v1/search?{urlencode({'q': text})}" for text in searches],
        "Home page": ["/"],
        "Contract page": [f"/contracts/{name}" for name in contracts],
        "Model page": [f"/models/{one}?mode=device&batch={n}" for n in BATCHES for one in MODELS],
        "RMSNorm's contract page": ["/contracts/rmsnorm"],
        "RMSNorm's operation page": ["/operations/contract-rmsnorm"],
        "An RMSNorm adapter's page": ["/implementations/rmsnorm-liger"],
        "Search for RMSNorm": ["/api/v1/search?q=rmsnorm"],
    }
    return {
        **{title: _first_hits(some, hit_count) for title, some in paths.items()},
        "A repeated answer": paths["Implementation JSON"][:1] * hit_count,
        "Restart": ["restart"] * WRITE_COUNT,
        "One more run of RMSNorm": ["record"] * WRITE_COUNT,
    }


def _first_hits(paths: list[str], count: int) -> list[str]:
    """Add a parameter that means nothing, so that no kept answer serves a path."""
    shuffled = islice(cycle(random.Random(0).sample(paths, len(paths))), count)
    return [f"{path}{'&' if '?' in path else '?'}hit={n}" for n, path in enumerate(shuffled)]
