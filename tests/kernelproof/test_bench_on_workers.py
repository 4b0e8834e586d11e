import json
import re
import threading

import pytest
import yaml

from authoring.bench_remote import bench_edge_rows, bench_rows
from catalog.contracts import stored_contract
from evidence.measuring import bench_jobs
from jobs.leases import claim
from jobs.models import Job
from mirror.contracts import load_contracts
from tests.helpers.contracts import GPU, LARGE, copy_contract, load_rmsnorm, made_up, write_results
from tests.helpers.writing import gpu, submission

CASE = "tokens=4,hidden=64,dtype=fp32"


def test_workers_bench_a_new_shape_and_the_runs_are_stored(installation):
    site = installation
    token = site.report("token", "create", "author-a", "--scope", "measure")["token"]
    site.serve()
    arguments = ("bench", "rmsnorm", "--api", f"{site.url}/api/v1", "--device", "cpu")
    assert "Send a token" in site.run(*arguments).stderr
    site.environment["KERNELPROOF_TOKEN"] = token
    report = site.report(*arguments, "--case", CASE)
    rows = {(row["kernel"], row["mode"]): row for row in report["results"]}
    measured = [rows["rmsnorm-pytorch", mode] for mode in ("device", "eager")]
    assert [row["status"] for row in measured] == ["passed", "passed"], site.log()
    assert list(measured[0]["case"].items()) == [("tokens", 4), ("hidden", 64), ("dtype", "fp32")]
    edges = {(one["kernel"], one["name"]): one["outcome"] for one in report["edgeCases"]}
    assert edges["rmsnorm-pytorch", "usual_values"] == "right"
    absent = rows["rmsnorm-tilegym", "device"]
    assert (absent["status"], absent["reason"]) == ("unsupported", "It needs a GPU.")

    setting = {"hardware": report["device"], "mode": "eager"}
    dossier = site.get("/api/v1/contracts/rmsnorm", params=setting).json()
    (result,) = dossier["sweeps"][0]["cases"][0]["results"]
    assert (result["runId"], result["evidence"]) == (measured[1]["runId"], "verified")
    assert result["medianNs"] == measured[1]["medianNs"]
    assert "torch" in site.get("/api/v1/workers").json()["workers"][0]["packages"]

    trained = site.report(*arguments, "--case", CASE, "--pass", "training")["results"]
    (row,) = (row for row in trained if row["kernel"] == "rmsnorm-pytorch")
    assert (row["pass"], row["mode"], row["status"]) == ("training", "device", "passed")
    setting = {"hardware": report["device"], "pass": "training"}
    dossier = site.get("/api/v1/contracts/rmsnorm", params=setting).json()
    assert [one["runId"] for one in dossier["sweeps"][0]["cases"][0]["results"]] == [row["runId"]]
    done = site.run("measure", "rmsnorm-flashinfer", "--pass", "training")
    assert "rmsnorm-flashinfer has no training pass" in done.stderr

    done = site.run("measure", "rmsnorm-tilegym", "--device", "cpu", "--wait", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "unsupported")
    assert "It needs a GPU." in done.stderr
    assert site.get("/submissions/rmsnorm-tilegym").text.count("Every case and mode") == 1


# Only an edge case shows that this one is wrong.
FIXED_EPS = b"""import torch
def run(x, weight, eps):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-6)
"""


@pytest.mark.parametrize(
    ("source", "stored"),
    [
        (b"def run(x, weight, eps):\n    return x * weight\n", "incorrect_numerical"),
        (FIXED_EPS, "passed"),
    ],
    ids=["timed", "edge"],
)
def test_a_kernel_that_is_submitted_for_a_contract_is_judged_on_its_cases(
    writer, runner, client, tmp_path, source, stored
):
    contract = copy_contract(tmp_path)
    manifest = yaml.safe_load((contract.path / "contract.yml").read_text())
    manifest["cases"] = [{"tokens": 2, "hidden": 64}]
    (contract.path / "contract.yml").write_text(yaml.safe_dump(manifest, sort_keys=False))
    load_contracts(tmp_path)
    body = submission(source, name="unnormed", operation="contract-rmsnorm", device="cpu")
    url = writer()("submissions", body).json()["url"]
    lease = claim(str(Job.objects.get().pk), "worker", "slot", threading.Event())
    bench_jobs.run_job(lease, runner, runner.machine.first_device("cpu"))
    (job,) = client.get(url).json()["jobs"]
    assert (job["kind"], job["run"]["status"]) == ("bench", "incorrect_numerical")
    assert job["run"]["reason"].startswith("On the edge case") == (stored == "passed")
    bench = client.get(f"/api/v1/benches/{job['id']}").json()
    runs = [run for run in bench["runs"] if run["library"] is None]
    assert {run["result"]["status"] for run in runs} == {stored}
    verdicts = {(row["library"], row["status"], row["rank"]) for row in bench_rows(bench)}
    verdicts = {one for one in verdicts if one[1] != "unsupported"}
    # A time of microseconds on a busy CPU may be too noisy to rank.
    is_noisy = any("noisy" in row["flags"] for row in bench_rows(bench) if row["library"])
    assert verdicts - {("pytorch", "passed", 1)} == {
        (None, "incorrect_numerical", None),
        *[("pytorch", "passed", None)] * is_noisy,
    }
    assert any(one["required"] and one["outcome"] == "wrong" for one in bench_edge_rows(bench))
    page = client.get(f"/benches/{job['id']}").text
    cell = re.search(r'class="below wrong" href="([^"]+)"', page)[1]
    script = client.get(f"/api/v1{cell}").json()["script"]
    with pytest.raises(AssertionError, match="elements are wrong"):
        exec(script, {})
    assert [run["result"]["protocol"]["mode"] for run in runs] == ["device", "eager"]
    for path in (f"/benches/{job['id']}", f"/runs/{runs[0]['runId']}", "/contracts/rmsnorm"):
        assert client.get(path).status_code == 200


def test_a_job_waits_for_a_named_card_and_only_its_account_cancels_it(
    writer, announce, client, tmp_path
):
    copy_contract(tmp_path)
    load_contracts(tmp_path)
    mine, other = (writer(name, "--scope=measure") for name in ("mine", "other"))
    announce(gpu("NVIDIA H100 80GB HBM3", "sm_90", "first"))
    assert "can also wait for" in mine("contracts/rmsnorm/benches", {"gpu": "Z9"}).json()["detail"]
    job = mine("contracts/rmsnorm/benches", {"gpu": "a100"}).json()
    assert (job["waiting"], job["model"]) == (True, "NVIDIA A100")
    assert '"aside">waiting' in client.get("/contracts/rmsnorm").text
    assert other("contracts/rmsnorm/benches", {"gpu": "a100"}).json()["id"] != job["id"]
    for asked in ({"gpu": "a100", "pass": "training"}, {"gpu": "b200"}):
        assert mine("contracts/rmsnorm/benches", asked).json()["id"] != job["id"]
    announce(gpu("NVIDIA A100-SXM4-40GB", "sm_80", "second"))
    assert client.get(job["url"]).json()["waiting"]
    announce(gpu("NVIDIA A100-SXM4-80GB", "sm_80", "third"))
    assert not client.get(job["url"]).json()["waiting"]
    assert other(f"jobs/{job['id']}/cancellation", {}).status_code == 403
    assert client.post(f"/jobs/{job['id']}/cancel").status_code == 403
    assert mine(f"jobs/{job['id']}/cancellation", {}).json()["cancelled"]


def test_only_adapters_that_lack_a_result_there_join_a_submission(db, tmp_path):
    folder = load_rmsnorm(tmp_path)

    def joining(model, mode, uuid="another card"):
        groups, device = {(mode,): [folder.contract.case(LARGE)]}, {"name": model, "uuid": uuid}
        found = bench_jobs._unmeasured_adapters(stored_contract("rmsnorm"), groups, device)
        return {one.slug for one in found}

    assert joining("Another G2", "device") == joining(GPU, "eager") > joining(GPU, "device")
    measured = joining(GPU, "eager") - joining(GPU, "device")
    assert measured == {"rmsnorm-pytorch", "rmsnorm-flashinfer", "rmsnorm-liger"}
    write_results(folder, [eager := made_up(folder, "liger", LARGE, 50_000, "eager")])
    load_contracts(tmp_path)
    on_its_card = joining(GPU, "eager", eager["device"]["uuid"])
    assert joining(GPU, "eager") - on_its_card == {"rmsnorm-liger"}
