import json

import pytest
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from authoring.model_report import plan_lines
from jobs.models import Job
from planning.config_files import read_model_config
from planning.configs import read_architecture
from runner.errors import InputError
from tests.helpers.contracts import GPU
from tests.helpers.model_plans import TINY, load_tiny_model


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_is_a_file_a_folder_or_a_hub_id(tmp_path, monkeypatch, encoding):
    path = tmp_path / "config.json"
    path.write_text(json.dumps(TINY), encoding=encoding)

    def download(hub_id, name):
        if hub_id != "team/tiny-1.5" or (tmp_path / "unreachable").exists():
            raise LocalEntryNotFoundError("No connection.")
        if not (tmp_path / name).exists():
            raise EntryNotFoundError(name)
        return tmp_path / name

    def read_each():
        return [read_model_config(str(one)) for one in (path, tmp_path, "team/tiny-1.5")]

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    assert read_each() == [TINY] * 3
    # Each file takes the place of the one before.
    for name, stated, label in (
        ("quant_config.json", {"w_bit": 4}, "int4 weights (awq)"),
        ("quantize_config.json", {"bits": 8}, "int8 weights (gptq)"),
        (
            "hf_quant_config.json",
            {"quantization": {"quant_algo": "FP8"}},
            "fp8 by tensor (modelopt)",
        ),
    ):
        (tmp_path / name).write_text(json.dumps(stated), encoding=encoding)
        for config in read_each():
            assert (
                read_architecture(config).quantization.format_of(["layers.1.mlp.down_proj"]).label
                == label
            )
    (tmp_path / "unreachable").touch()
    with pytest.raises(InputError, match="No connection"):
        read_model_config("team/tiny-1.5")
    with pytest.raises(InputError, match="no file or folder"):
        read_model_config("mistyped/config.json")


@pytest.mark.django_db(transaction=True)
def test_measure_asks_that_gpu_for_the_gaps_alone(
    command, live_server, announce, tmp_path, monkeypatch
):
    load_tiny_model(tmp_path / "contracts")
    (tmp_path / "config.json").write_text(json.dumps(TINY))
    announce({"kind": "cuda", "uuid": "GPU-1", "name": GPU, "architecture": "sm_90"})
    token = command("token", "create", "author-a", "--scope=measure")["token"]
    monkeypatch.setenv("KERNELPROOF_TOKEN", token)
    # No worker runs here, so the job stays in the queue.
    monkeypatch.setattr("authoring.bench_remote.follow", lambda *_: None)
    plan = command(
        "model", tmp_path, "--context=33", "--measure", f"--api={live_server.url}/api/v1"
    )
    (gap,) = [row for row in plan["operations"] if row["best"] is None]
    job = Job.objects.get(kind="bench")
    assert job.needs["model"] == GPU
    (case,) = job.payload["cases"]
    assert case.items() >= gap["case"].items()
    assert job.payload["modes"] == ["graph"]
    text = "\n".join(plan_lines(plan))
    assert "The measured part of one step sums to 18" in text
    assert gap["gap"]["command"] in text
