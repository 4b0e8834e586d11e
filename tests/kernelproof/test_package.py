"""Installed outside the checkout, beside its runtime requirements and nothing else."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution, distributions
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from contests.files.jsonl import read_lines
from runner.spec import MODES
from tests.helpers.installation import ROOT, wait_until
from tests.helpers.upstreams import commit, git, write_files
from tests.runner.test_kernelbench import PROBLEM, kernel

# Nothing is downloaded: the tests' own pip and setuptools build it.
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--quiet"]
NOT_SHIPPED = ("benchmarks/", "bin/", "deploy/", "docs/", "tests/", ".")
NAMES = [
    *("api", "authoring", "catalog", "contests", "contracts", "evidence", "jobs", "mirror"),
    *("pages", "planning", "runner", "search", "skills", "starter", "templates"),
]
USES_ITS_OWN = """
import api.routes, jobs, runner
assert api.routes.MINE and jobs.MINE and runner.MINE
"""
PROGRAM_OF_THEIRS = f"""
import kernelproof
print(kernelproof.measure("kernel.py", "problem.py", device="cpu").status)
{USES_ITS_OWN}"""
PROGRAM_ON_THE_MODELS = """
import django, os
os.environ["DJANGO_SETTINGS_MODULE"] = "kernelproof.settings"
django.setup()
from catalog.models import Implementation
from runner.client import Runner
print(Implementation._meta.model_name, Runner.__name__)
"""

pytestmark = [pytest.mark.embedded, pytest.mark.lengthy]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    commit(folder, {})
    return folder


def pip(python, *arguments):
    environment = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}
    subprocess.run([python, "-m", "pip", *arguments, *OFFLINE], env=environment, check=True)


def link_requirements(packages):
    for name in re.findall(r"^([\w.-]+)==", (ROOT / "requirements.txt").read_text(), re.MULTILINE):
        link_distribution(name, packages)


def link_distribution(name, packages):
    with suppress(PackageNotFoundError):
        installed = distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(installed.locate_file(top))


def assert_serves_the_contracts(installation):
    """Every contract is listed, and the latest shipped result of each cell is in its grid."""
    listed = installation.get("/api/v1/contracts").json()["contracts"]
    assert sorted(contract["name"] for contract in listed) == sorted(
        file.parent.name for file in ROOT.glob("contracts/*/contract.yml")
    )
    files = list(ROOT.glob("contracts/*/results/*.zst"))
    assert files
    for file in files:
        name = file.parent.parent.name
        results = [json.loads(line) for _, line in read_lines(file)]
        latest = {
            str((one["kernel"], one["case"], one["protocol"]["mode"])): one["score"]
            for one in sorted(results, key=lambda one: one["startedAt"])
        }
        shipped = {score["valueNs"] for score in latest.values() if score}
        where = {"hardware": results[0]["device"]["name"]}
        where["pass"] = results[0]["protocol"].get("pass", "forward")
        served = set()
        for mode in MODES:
            query = urlencode(where | {"mode": mode})
            sweeps = installation.get(f"/api/v1/contracts/{name}?{query}").json()["sweeps"]
            cases = [case for sweep in sweeps for case in sweep["cases"]]
            served |= {result["medianNs"] for case in cases for result in case["results"]}
        assert served - {None} == shipped, name
        assert installation.get(f"/contracts/{name}").is_success
    assert installation.get("/api/v1/models/llama-3.1-8b").is_success
    installation.report("new", "for-contract", "--contract", "rmsnorm")


def install(repository, installation, route):
    """Makes a new environment the installation's own, and returns its site-packages."""
    folder, prefix = installation.folder, installation.folder / "environment"
    venv.create(prefix, symlinks=True)
    source = {"git": [f"git+{repository.as_uri()}"], "editable": ["--editable", repository]}
    if route == "wheel":
        # From the sdist, so that this shows both to be whole.
        build = f"from setuptools.build_meta import build_sdist; build_sdist({str(folder)!r})"
        subprocess.run([sys.executable, "-c", build], cwd=repository, check=True)
        pip(sys.executable, "wheel", *folder.glob("*.tar.gz"), "--wheel-dir", folder)
        source[route] = list(folder.glob("*.whl"))
    pip(prefix / "bin/python", "install", "--ignore-installed", *source[route])
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    link_requirements(packages)
    installation.program = [prefix / "bin/kernelproof"]
    installation.environment.pop("PYTHONPATH", None)
    return packages


def python(installation, *arguments):
    command = [installation.folder / "environment/bin/python", *arguments]
    options = {"cwd": installation.folder, "env": installation.environment, "text": True}
    return subprocess.check_output(command, **options)


@pytest.mark.parametrize("route", ["wheel", "editable"])
def test_only_one_name_is_installed_and_a_project_keeps_its_own(repository, installation, route):
    packages = install(repository, installation, route)
    found = "from importlib.util import find_spec; import sys, kernelproof.client.vendoring; "
    found += "print(*filter(find_spec, sys.argv[1:]))"
    assert python(installation, "-c", found, "kernelproof", "manage", *NAMES) == "kernelproof\n"

    # The runner uses this environment too, as it does by default.
    installation.environment |= {"KERNELPROOF_RUNNER_PYTHON": "", "KERNELPROOF_WARM_SECONDS": "0"}
    for installed in distributions():
        if installed.name != "kernelproof":
            link_distribution(installed.name, packages)
    own = {f"{name}.py": "MINE = True\n" for name in NAMES if name != "api"}
    # A folder without `__init__.py` loses to any installed package of its name.
    own |= {"api/routes.py": "MINE = True\n", "problem.py": PROBLEM, "kernel.py": kernel()}
    write_files(installation.folder, own)
    # Under root, a kernel runs as `nobody`, and this folder will be on its PYTHONPATH.
    installation.folder.chmod(0o755)
    installation.report("new", "mine", "--language", "torch")
    entry = installation.folder / "mine/kernel.py"
    entry.write_text(entry.read_text() + USES_ITS_OWN)
    helpers = ["api/routes.py", "jobs.py", "runner.py"]
    write_files(entry.parent, {name: own[name] for name in helpers})
    manifest = yaml.safe_load(entry.with_name("kernel.yml").read_text())
    manifest["files"] += helpers
    entry.with_name("kernel.yml").write_text(yaml.safe_dump(manifest))
    assert installation.report("check", "mine", "--device", "cpu", "--quick")["status"] == "passed"

    installation.environment["PYTHONPATH"] = str(installation.folder)
    assert "Write and debug kernels" in python(installation, "-m", "kernelproof", "--help")
    assert python(installation, "-c", PROGRAM_OF_THEIRS) == "passed\n"
    assert python(installation, "-c", PROGRAM_ON_THE_MODELS) == "implementation Runner\n"


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_installed_package_serves_everything(repository, installation, route):
    packages = install(repository, installation, route)
    for name in git(repository, "ls-files").splitlines():
        if "/" in name and not name.startswith(NOT_SHIPPED):
            place = "" if name.startswith("kernelproof/") else "kernelproof/_service"
            assert (packages / place / name).exists()

    write_files(installation.folder, {f"{name}.py": "raise SystemExit(3)" for name in NAMES})
    installation.environment["PYTHONPATH"] = str(installation.folder)
    installation.environment["KERNELPROOF_RUNNER_PYTHON"] = sys.executable
    where = installation.run("shell", "-v", "0", "-c", "import api; print(api.__file__)").stdout
    assert where.startswith(str(packages))
    installation.serve()
    installation.report("token", "create", "author-a")
    assert "RMSNorm" in installation.get("/").text
    for page in ("/", "/api/v1/docs", "/admin/login/", "/implementations/starter-rmsnorm-cuda-v2"):
        files = re.findall(r'"(/static/[^"]+)"', installation.get(page).text)
        assert {installation.get(file).status_code for file in files} == {200}, page
    assert installation.get("/static/admin/css/base.css").is_success
    skill = installation.get("/api/v1/skills/kernelproof/source/SKILL.md")
    assert skill.content == (ROOT / "skills/kernelproof/SKILL.md").read_bytes()
    assert installation.get("/llms.txt").is_success
    assert_serves_the_contracts(installation)
    for language in ("torch", "triton", "cuda", "cutile"):
        installation.report("new", language, "--language", language)
        assert "custom_kernel" in (installation.folder / language / "kernel.py").read_text()
    workers = wait_until(lambda: installation.get("/api/v1/workers").json()["workers"])
    assert workers[0]["fault"] is None
    assert "Traceback" not in installation.log()
