"""Web requests, workers and edge cases read Python source from several threads at once."""

import gc
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from planning.dispatch.setups import binds
from runner.edge_cases.definitions import Definitions
from runner.expressions import evaluate
from runner.python_syntax import parse_python

SOURCE = "def run(x):\n    return [(x + 1) * 2 for _ in range(3)]\n" * 20
SUM = " + ".join(["n"] * 60)
READERS = [
    lambda number: len(parse_python(SOURCE.encode()).body) == 20,
    lambda number: Definitions(SOURCE).parameters("run") == ["x"],
    lambda number: binds(SOURCE, "run"),
    lambda number: evaluate(f"{SUM} + {number}", {"n": 1}) == 60 + number,
]


@pytest.fixture
def collections_switch_threads():
    """A finalizer may let another thread in while one builds a tree. Here that always happens."""

    def let_others_run(phase, info):
        time.sleep(0.0001)

    thresholds = gc.get_threshold()
    gc.set_threshold(200)
    gc.callbacks.append(let_others_run)
    yield
    gc.callbacks.remove(let_others_run)
    gc.set_threshold(*thresholds)


def test_threads_parse_side_by_side(collections_switch_threads):
    filters = [*warnings.filters]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda number: READERS[number % len(READERS)](number), range(200)))
    assert warnings.filters == filters
