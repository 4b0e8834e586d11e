import html
import json
import re
import shlex

import pytest
from django.core.files.base import ContentFile

from authoring.model_report import plan_lines
from catalog.models import Implementation, Operation
from tests.helpers.contracts import GPU, load_rmsnorm
from tests.helpers.model_plans import TINY, load_tiny_model
from tests.helpers.schemas import assert_as_documented


@pytest.fixture
def plan(db, client):
    def ask(status=200, **fields):
        body = {"config": TINY, "context": 32} | fields
        response = client.post("/api/v1/resolve/model", body, "application/json")
        assert response.status_code == status, response.text
        assert_as_documented("POST", "/api/v1/resolve/model", status, response.json())
        return response.json()

    return ask


def by_role(answer):
    return {row["role"]: row for row in answer["operations"]}


def test_a_step_is_summed_from_the_best_kernels_that_may_be_shipped(plan, client, tmp_path):
    load_tiny_model(tmp_path)
    answer = plan()
    rows = by_role(answer)
    assert (answer["gpu"], answer["mode"]) == (GPU, "graph")
    # 24 calls. Four of them gain 750 ns, and two gain 500 ns.
    assert (
        answer["total"].items()
        >= {
            "bestNs": 20_000,
            "pytorchNs": 24_000,
            "gainOverPytorch": 1.2,
            "gaps": 0,
            "complete": True,
            "estimates": 0,
        }.items()
    )
    norm = rows["Residual and norm"]
    assert norm["best"]["slug"] == "fused-add-rmsnorm-flashinfer"
    assert (norm["stepNs"], norm["share"], norm["rivals"]) == (1000, 0.05, 2)
    assert rows["First norm"]["best"]["slug"] == "rmsnorm-pytorch"

    pasted = {"config": json.dumps(TINY, indent=2), "context": 32}
    assert client.get("/api/v1/models/custom", pasted).json() == answer
    page = client.get("/models/custom", pasted).text
    assert "One decode step sums to <b>20" in page
    assert page.count('<rect class="best"') == len(rows)

    Implementation.objects.filter(slug="gemm-tilegym").update(license_concluded="GPL-3.0-only")
    assert by_role(plan())["Down projection"]["best"]["slug"] == "gemm-torch-compile"


def test_an_unmeasured_shape_is_a_gap_and_takes_no_other_time(plan, tmp_path):
    load_tiny_model(tmp_path)
    answer = plan(context=33)
    row = by_role(answer)["Attention"]
    assert (row["best"], row["stepNs"], row["share"]) == (None, None, None)
    assert row["gap"]["nearestCase"].items() >= (row["case"] | {"context": 32}).items()
    assert shlex.split(row["gap"]["command"])[1:] == [
        *("bench", "attention-decode", "--case"),
        "batch=1,context=33,q_heads=4,kv_heads=2,head_dim=16,page_size=16,dtype=bf16",
        *("--mode", "graph", "--gpu", GPU, "--api", "http://testserver/api/v1"),
    ]
    assert (answer["total"]["bestNs"], answer["total"]["complete"]) == (18_000, False)
    down = by_role(plan(batch=512))["Down projection"]
    assert down["gap"]["nearestCase"] == down["case"] | {"m": 1}
    for elsewhere in ({"mode": "eager"}, {"hardware": "Unseen 9"}):
        assert plan(**elsewhere)["total"]["bestNs"] is None
    timed = [row["role"] for row in plan(dtype="fp16")["operations"] if row["best"]]
    assert timed == ["Softmax of logits"]
    assert by_role(plan(dtype="fp32"))["Attention"]["gap"]["command"] is None
    too_large = by_role(plan(batch=2**16, context=2**14))["Attention"]["gap"]
    assert (too_large["command"], "8 GiB" in too_large["reason"]) == (None, True)


@pytest.mark.parametrize(
    ("change", "gaps"),
    [
        ({"quantization_config": {"quant_method": "awq", "bits": 3}}, 4),
        ({"hf_quant_config": {"quantization": {"kv_cache_quant_algo": "INT8"}}}, 2),
        ({"hidden_act": "gelu"}, 1),
    ],
)
def test_what_cannot_be_timed_keeps_its_row_and_the_plan_states_no_gain(
    plan, client, tmp_path, change, gaps
):
    load_tiny_model(tmp_path)
    answer = plan(config=TINY | change)
    assert by_role(answer).keys() == by_role(plan()).keys()
    untimed = [row for row in answer["operations"] if not row["described"]]
    assert len(untimed) == len(answer["unknown"]) == answer["total"]["gaps"] == gaps
    for row in untimed:
        assert (row["best"], row["pytorch"], row["gap"]["command"]) == (None, None, None)
    for total in (answer["total"], plan(context=33)["total"]):
        assert (total["complete"], total["pytorchNs"], total["gainOverPytorch"]) == (
            (False, None, None)
        )
    page = client.get("/models/custom", {"config": json.dumps(TINY | change), "context": 32}).text
    for text in (page, "\n".join(plan_lines(answer))):
        assert "states no gain" in text
        assert "as long" not in text
        assert 'class="baseline"' not in text


def test_a_config_may_hold_infinity_where_no_size_is_read(client, db):
    def post(**keys):
        return client.post("/api/v1/resolve/model", json.dumps(keys), "application/json")

    assert post(config=TINY | {"time_step_limit": [0.0, float("inf")]}).status_code == 200
    assert post(config=TINY | {"hidden_size": float("inf")}).status_code == 400
    assert post(config=TINY, batch=float("nan")).status_code == 400


def test_a_refused_config_is_named_and_comes_back_as_text(plan, client):
    assert "'gpt2' is not known" in plan(400, config={"model_type": "gpt2"})["detail"]
    assert "split evenly" in plan(400, tp=3)["detail"]
    response = client.get("/models/custom", {"config": "</textarea>Qwen/Qwen3-8B"})
    assert response.status_code == 400
    assert "not valid JSON" in response.text
    assert "&lt;/textarea&gt;Qwen/Qwen3-8B</textarea>" in response.text
    assert client.get("/models/gpt2").status_code == 404


def test_the_page_offers_the_package_of_its_own_step(db, tmp_path, client):
    load_rmsnorm(tmp_path)
    page = client.get("/models/llama-3.1-8b?phase=prefill&context=4096").text
    assert "--phase prefill --batch 1 --context 4096 --vendor" in page


def test_the_page_takes_a_large_config_and_keeps_it_in_its_form(db, client):
    large = json.dumps(TINY | {"notes": ['a "b"'] * 400_000}, indent=None)
    assert len(large) > 4_000_000
    beside = ContentFile(b'{"quantization": {"quant_algo": "FP8"}}', "hf_quant_config.json")
    uploaded = {
        "file": ContentFile(large.encode("utf-8-sig"), "config.json"),
        "hf_quant_config": beside,
    }
    assert "input to FP8" in client.post("/models/custom", uploaded).text
    page = client.post("/models/custom", {"config": large}).text
    kept = html.unescape(re.search(r'name="config" value="(.*?)"', page)[1])
    assert (
        'name="batch" value="7"' in client.post("/models/custom", {"config": kept, "batch": 7}).text
    )
    assert (
        client.post("/api/v1/resolve/model", f'{{"config": {large}}}', "application/json").json()[
            "layers"
        ]
        == 2
    )
    # A short one gets an address that can be shared.
    moved = client.post("/models/custom", {"config": json.dumps(TINY)})
    assert (moved.status_code, client.get(moved["Location"]).status_code) == (303, 200)


def test_the_form_starts_a_phase_afresh_and_says_which_field_is_wrong(db, client):
    def sent(**fields):
        form = {"shown": "phase=decode&batch=64&context=2048", "batch": 64, "context": 2048}
        return client.get("/models/qwen3-30b-a3b", form | {"phase": "decode"} | fields, follow=True)

    def step(response):
        return response.context["batch"], response.context["context"]

    assert step(sent()) == (64, 2048)
    assert step(sent(phase="prefill")) == (1, 8192)
    assert step(sent(phase="prefill", context=512)) == (1, 512)
    for field, value, why in [
        ("tp", 3, "split evenly"),
        ("tp", 0, "or equal to 1"),
        ("ep", 5, "128 experts"),
    ]:
        response = sent(**{field: value})
        assert response.status_code == 400
        assert re.search(
            f'name="{field}" value="{value}".*id="{field}-fault".*{why}', response.text
        )


def test_a_shipped_model_has_its_own_gpus_and_a_part_without_a_contract_its_row(plan, client):
    assert client.get("/api/v1/models/deepseek-v3").json()["tp"] == 8
    assert client.get("/api/v1/models/deepseek-v3?tp=16&ep=16").json()["tp"] == 16
    answer = plan(config={"model_type": "nemotron_h"})
    scan = by_role(answer)["Mamba scan"]
    assert (scan["contract"], scan["described"], scan["gap"]["command"]) == (None, False, None)
    assert any(line.startswith("Mamba scan: No contract") for line in answer["unknown"])
    assert (
        "Mamba scan"
        in client.get("/models/custom", {"config": '{"model_type": "nemotron_h"}'}).text
    )


def test_the_list_has_what_kernelindex_reads_and_search_leads_to_a_plan(catalog, client):
    Operation.objects.update(tags=["model:llama-3.1-8b", "stable"])
    listing = client.get("/api/v1/models").json()
    assert listing["kernel"] == [{"model": "llama-3.1-8b", "operations": Operation.objects.count()}]
    assert listing["serving"] == []
    for model in listing["models"]:
        assert "No operation of this step" in client.get(f"/models/{model['slug']}").text
    link = 'href="/models/llama-3.1-8b"'
    assert link in client.get("/models").text
    assert link in client.get("/search?q=model:Llama-3.1").text
    for typed in ("llama 3.1 8b", "Llama3.1 8B", "meta-llama/Meta-Llama-3.1-8B-Instruct"):
        found = client.get("/api/v1/search", {"q": typed}).json()["models"]
        assert [model["slug"] for model in found] == ["llama-3.1-8b"]
    assert 'href="/models/qwen3-32b-fp8"' in client.get("/search?q=Qwen/Qwen3-32B-FP8").text
    assert link not in client.get("/search?q=-model:llama").text
