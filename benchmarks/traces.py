"""The time and memory that `model` takes for a large trace, made by repeating a real one.

python -m benchmarks.traces TRACE [--megabytes 500]
"""

import argparse
import gzip
import itertools
import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.importing import measured, timed
from planning.traces.events import read_events
from runner.spec import Json

IDS = ("External id", "correlation")
IDS_FOR_EACH_REPEAT = 10**7


def write_repeated(source: Path, target: Path, size_bytes: int) -> int:
    """Return the number of events. They have no spaces, which makes the most of them."""
    header: Json = {}
    events = [one for one in read_events(source, header) if one.get("ph") == "X"]
    span_us = max(e["ts"] + e["dur"] for e in events) - min(e["ts"] for e in events) + 1
    with target.open("w") as file:
        file.write(json.dumps(header | {"traceEvents": [{"ph": "M"}]}).removesuffix("]}"))
        for repeat in itertools.count():
            if file.tell() >= size_bytes:
                break
            for event in events:
                args = event.get("args", {})
                ids = {key: args[key] + repeat * IDS_FOR_EACH_REPEAT for key in IDS if key in args}
                moved = event | {"ts": round(event["ts"] + repeat * span_us, 3), "args": args | ids}
                file.write(f",{json.dumps(moved, separators=(',', ':'))}")
        file.write("]}")
    return repeat * len(events)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--megabytes", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        plain, packed = Path(home, "trace.json"), Path(home, "trace.json.gz")
        count = write_repeated(options.trace, plain, options.megabytes * 10**6)
        with plain.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target)
        print(f"{plain.stat().st_size / 1e6:.0f} MB, {count:,} events")
        # The first command loads the contracts.
        measured(home, "model", str(options.trace), "--local")
        for path in (plain, packed):
            timed(path.name, home, "model", str(path), "--local")
