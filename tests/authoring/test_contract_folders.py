import ast
import re

import pytest

from api.benches.schema import MAX_CASES
from authoring.starting import LANGUAGES
from catalog.models import Implementation
from contests.folders import shipped_folder, shipped_names
from contests.limits import usual_cases
from mirror.contracts import load_contracts
from mirror.readers.kernel_folder import read_folder
from runner.options import sets_option
from tests.helpers.contracts import SMALL, copy_contract, made_up, write_results

CASE = ("--case", "tokens=4,hidden=256", "--device", "cpu")


@pytest.mark.parametrize("name", shipped_names())
def test_every_contract_starts_a_folder_in_every_language(command, tmp_path, name):
    for language, stored_as in LANGUAGES.items():
        command("new", tmp_path / language, "--contract", name, "--language", language)
        folder = read_folder(tmp_path / language)
        assert (folder.problem.name, folder.manifest.language) == (name, stored_as)
        module = ast.parse(folder.kernel.files["kernel.py"])
        defined = [one.name for one in module.body if isinstance(one, ast.FunctionDef)]
        assert "run" in defined and len(defined) == len({*defined})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fused-add-rmsnorm", "attention-decode"])
def test_a_triton_start_is_right_where_its_kernel_copies(command, tmp_path, name):
    """One has two outputs, and the other a `setup`. A CPU has no Triton, so PyTorch copies."""
    command("new", tmp_path, "--contract", name, "--language", "triton")
    source = (tmp_path / "kernel.py").read_text()
    source = re.sub(
        r"(?s)import triton\n.*?    return output\n", "launch = torch.clone\n", source, count=1
    )
    (tmp_path / "kernel.py").write_text(source)
    assert command("check", tmp_path, "--tests-only", "--device=cpu")["status"] == "passed"


@pytest.mark.parametrize("name", shipped_names())
def test_a_cpu_gets_a_few_cases_without_options(name):
    problem = shipped_folder(name).problem
    cases = usual_cases(problem, "cpu")
    assert 1 <= len(cases) <= 3 and not any(sets_option(problem, case) for case in cases)
    assert len(usual_cases(problem, "cuda")) == len(problem.benchmarks) <= MAX_CASES


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_check_ranks_each_case_by_the_servers_times_or_else_by_its_own(
    command, live_server, runner, tmp_path
):
    contract, cpu = (
        copy_contract(tmp_path / "contracts"),
        runner.machine.first_device("cpu")["name"],
    )
    times_ns = {"liger": 1, "pytorch": 10**10}
    write_results(
        contract, [made_up(contract, n, SMALL, ns, gpu=cpu) for n, ns in times_ns.items()]
    )
    load_contracts(tmp_path / "contracts")
    command("new", tmp_path / "mine", "--contract", "rmsnorm")
    asked = ("--case=tokens=1,hidden=4096", *CASE, "--api", f"{live_server.url}/api/v1")
    served, own = command("check", tmp_path / "mine", *asked)["standing"]["cases"]
    assert (served["rival"], served["size"], served["isFromServer"]) == ("rmsnorm-liger", 3, True)
    # A crowded machine may leave a time too noisy to rank.
    assert served["rank"] in (2, None)
    assert served["gainOverPytorch"] == round(10**10 / served["medianNs"], 3)
    assert not own["isFromServer"] and own["rival"] in ("rmsnorm-pytorch", None)


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_such_a_folder_is_checked_and_submitted(command, live_server, writer, tmp_path):
    load_contracts()
    api = ("--api", f"{live_server.url}/api/v1")
    command("new", tmp_path / "mine", "--contract", "rmsnorm")
    result = command("check", tmp_path / "mine", *CASE, *api)
    assert (result["status"], result["warnings"]) == ("passed", [])
    assert [case["args"]["tokens"] for case in result["cases"]] == [4]
    sent = command("submit", tmp_path / "mine", *api, "--token", writer().token, "--no-wait")
    stored = Implementation.objects.get(slug=sent["implementation"]["slug"])
    assert stored.operation.slug == "contract-rmsnorm"
    assert {job["kind"] for job in sent["jobs"]} == {"bench"}
    command("new", tmp_path / "copy", "--from", "rmsnorm-liger", *api)
    assert read_folder(tmp_path / "copy").problem.name == "rmsnorm"
