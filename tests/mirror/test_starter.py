import json
from dataclasses import replace

import pytest
from django.conf import settings

from catalog.models import Implementation
from evidence.models import Standing
from mirror.readers.kernel_folder import read_local
from mirror.starter import load_starter
from runner.sampling import summarise

KERNELS = sorted(settings.STARTER_DIR.glob("*/kernels/*.py"))
RESULTS = sorted(settings.STARTER_DIR.glob("*/results/*.json"))


def test_every_kernel_loads_with_a_reproducible_rank_and_loading_again_adds_nothing(db, client):
    """A skip means that a kernel or problem was edited after it was measured."""
    assert load_starter(settings.STARTER_DIR).skips == []
    assert Implementation.objects.count() == len(KERNELS)
    ranked = Standing.objects.filter(level="reproducible").exclude(rank=None)
    unranked = Implementation.objects.exclude(pk__in=ranked.values("run__implementation"))
    assert not unranked.exists()
    assert not any(load_starter(settings.STARTER_DIR).added.values())
    assert client.get("/").text.count(">reproducible<") == 7
    page = client.get(f"/runs/{ranked.first().run.public_id}").text
    assert "MHz" in page
    assert "too short for the judge" in page


def test_the_shipped_times_follow_from_their_raw_samples():
    assert RESULTS
    for path in RESULTS:
        result = json.loads(path.read_text())
        for case in result["cases"]:
            score = summarise(case["samplesNs"], result["protocol"]["version"])
            assert [case["medianNs"], case["lowNs"], case["highNs"]] == list(score.values()), path


@pytest.mark.parametrize(
    "path",
    [path for path in KERNELS if path.name.startswith("torch")],
    ids=lambda path: f"{path.parents[1].name}-{path.stem}",
)
def test_the_pytorch_kernels_pass_on_the_cpu(runner, path):
    kernel, problem = read_local(path, path.parents[1])
    small = replace(problem, tests=problem.tests[:2], benchmarks=problem.tests[1:2])
    result = runner.measure(kernel, small, runner.machine.devices[0])
    assert (result["status"], result["reason"]) == ("passed", None)
