"""What a coding agent meets: our skill, llms.txt, and the MCP server through the SDK's client."""

import asyncio
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from mcp import Client, StdioServerParameters

from catalog.licenses import standard_text
from kernelproof.client.api import DEFAULT_URL, Api
from kernelproof.mcp_tools import MAX_CHARACTERS, MAX_ROWS, _Tools
from planning.shipped import LLAMA
from tests.helpers.exports import small_export
from tests.helpers.installation import PATIENCE_S, ROOT, Installation, wait_until
from tests.helpers.problems import write_checkout
from tests.helpers.service import assert_verified_and_first
from tests.helpers.upstreams import write_files
from tests.helpers.writing import submission
from tests.runner.test_kernelbench import PROBLEM, kernel

SKILL = (ROOT / "skills/kernelproof/SKILL.md").read_text()
READING_TOOLS = ("search", "resolve", "source", "diff", "evidence", "contracts", "model", "compare")
LICENSED = {"LICENSE": standard_text("MIT")}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("agents")) as installation:
        installation.serve()
        yield installation


def test_every_command_of_our_skill_works_in_its_order(site, tmp_path):
    # The starter pack's problems are sized for GPUs, so the kernel to improve is a small one.
    site.report("import", "kernelindex", small_export().write(tmp_path / "export"))
    site.report(
        "import", "reference-kernels", write_files(write_checkout(tmp_path / "rk"), LICENSED)
    )
    headers = {"Authorization": f"Bearer {site.report('token', 'create', 'author-a')['token']}"}
    httpx.post(f"{site.url}/api/v1/submissions", json=submission(device="cuda"), headers=headers)
    environment = site.environment | {
        "API": f"{site.url}/api/v1",
        "DEVICE": "cpu",
        "LANGUAGE": "torch",
        "SLUG": "author-a-fused-v1",
        "KERNELPROOF_TOKEN": site.report("token", "create", "agent")["token"],
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    wait_until(lambda: site.get("/api/v1/workers").json()["workers"])
    this_checkout = f'kernelproof() {{ python "{ROOT}/manage.py" "$@"; }}\n'
    printed = []
    for block in re.findall(r"```sh\n(.*?)```", SKILL, re.DOTALL):
        done = subprocess.run(
            ["bash", "-euc", this_checkout + block],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE_S,
        )
        assert done.returncode == 0, block + done.stderr
        printed.append(done.stdout)
    found, submitted = json.loads(printed[0]), json.loads(printed[-1])
    assert found["bestDeployable"]["command"].startswith("kernelproof vendor starter-histogram")
    assert json.loads((tmp_path / "result.json").read_text())["status"] == "passed"
    checked, benched = map(json.loads, printed[-2].splitlines()[-2:])
    assert checked["standing"]["cases"][0]["case"]["tokens"] == 64
    assert {"my-rmsnorm", "rmsnorm-pytorch"} <= {one["kernel"] for one in benched["edgeCases"]}
    (job,) = submitted["jobs"]
    assert_verified_and_first(job["run"])


def test_every_link_of_llms_txt_answers_and_one_is_our_skill(site):
    response = site.get("/llms.txt")
    assert response.headers["Content-Type"] == "text/plain; charset=utf-8"
    answers = [
        httpx.get(url, timeout=PATIENCE_S) for url in re.findall(r"\]\((.*?)\)", response.text)
    ]
    assert {answer.status_code for answer in answers} == {200}
    assert SKILL in [answer.text for answer in answers]
    index = site.get("/.well-known/agent-skills/index.json").json()
    assert [skill["name"] for skill in index["skills"]] == ["kernelproof"]


@pytest.mark.parametrize("is_remote", [True, False])
def test_the_sdks_client_finds_reads_and_judges_a_kernel(site, is_remote, tmp_path):
    arguments = [
        str(ROOT / "manage.py"),
        "mcp",
        *["--api", f"{site.url}/api/v1", "--allow-check"] * is_remote,
    ]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=site.environment)

    async def converse():
        async with Client(server, read_timeout_seconds=PATIENCE_S) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools.keys() == {*READING_TOOLS, *["check", "bench"] * is_remote}
            tools = {name: tools[name] for name in READING_TOOLS}
            assert all(
                tool.description and tool.annotations.read_only_hint for tool in tools.values()
            )

            best = (await call("search", query="rmsnorm that I may ship"))["bestDeployable"]
            slug = best["implementation"]["slug"]
            dossier = site.get(f"/api/v1/implementations/{slug}?include=source").json()
            source = await call("source", implementation=slug)
            assert (source["content"], source["nextLine"]) == (
                dossier["sourceCode"]["content"],
                None,
            )
            evidence = await call("evidence", implementation=slug)
            assert evidence["bestResults"] == dossier["bestResults"][:5]
            run = await call("evidence", run=best["runId"])
            assert [case["medianNs"] > 0 for case in run["cases"]] == [True]

            near = await call("resolve", operation="rmsnorm", axes={"rows": 1000}, gpu="H200")
            assert (near["bestEligible"], near["nearest"]["above"]["value"]) == (None, 1024)
            pair = {"old": "starter-rmsnorm-cuda-v1", "new": "starter-rmsnorm-cuda-v2"}
            patch = site.get(f"/api/v1/diffs/{pair['old']}/{pair['new']}/patch").text
            assert (await call("diff", **pair))["content"] == patch

            assert "rmsnorm" in [one["name"] for one in (await call("contracts"))["contracts"]]
            contract = await call("contracts", name="rmsnorm", axes={"hidden": 3})
            assert (contract["signature"]["inputs"][0]["name"], contract["cases"]) == ("x", [])
            plan = await call("model", name="llama-3.1-8b", batch=64)
            pasted = await call("model", config=LLAMA.config, batch=64)
            assert (plan["batch"], plan["operations"]) == (64, pasted["operations"])
            other = site.get("/api/v1/implementations/starter-histogram-triton-v1").json()
            runs = [dossier["bestResults"][0]["runId"], other["bestResults"][0]["runId"]]
            assert (await call("compare", runs=runs))["comparable"] is False
            if is_remote:
                write_files(tmp_path, {"op.py": PROBLEM, "new.py": kernel(result="x")})
                paths = {"kernel": str(tmp_path / "new.py"), "problem": str(tmp_path / "op.py")}
                verdict = await call("check", **paths, device="cpu")
                assert verdict["diagnosis"]["kind"] == "mismatch"
                assert "has no kernel.yml" in await call("check", kernel=str(tmp_path))
                wrong = str(ROOT / "tests/contracts/edges/eps-ignored/wrong.py")
                asked = {
                    "cases": [{"tokens": 2, "hidden": 64}],
                    "kernels": [wrong],
                    "device": "cpu",
                }
                benched = await call("bench", contract="rmsnorm", **asked)
                statuses = {row["kernel"]: row["status"] for row in benched["results"]}
                assert statuses == {"rmsnorm-pytorch": "passed", "wrong.py": "incorrect_numerical"}
                assert "tiny_rows" in {one["name"] for one in benched["edgeCases"]}
                assert benched["notMeasured"]["rmsnorm-liger"] == "It needs a GPU."
                site.report("new", tmp_path / "mine", "--contract", "rmsnorm")
                mine = {"kernel": str(tmp_path / "mine"), "case": asked["cases"][0]}
                checked = await call("check", **mine, device="cpu")
                assert checked["standing"]["cases"][0]["case"]["hidden"] == 64
                assert "speedup" not in checked["cases"][0]

            assert "No implementation is known" in await call("source", implementation="nothing")
            assert "no file" in await call("source", implementation=slug, path="../x")
            assert "Nothing is known" in await call("source", implementation="..")
            assert "either" in await call("evidence")

    # In a thread, since Playwright may have left its event loop in this one.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, converse()).result()


def test_a_long_line_or_many_licence_headers_do_not_flood_an_agent(measurable, writer, client):
    content = "# SPDX-License-Identifier: MIT\n"
    files = [{"path": f"{number}.py", "content": content} for number in range(50)]
    files[0]["content"] = "x" * 10 * MAX_CHARACTERS
    slug = writer()("submissions", submission(files=files)).json()["implementation"]["slug"]
    transport = httpx.MockTransport(
        lambda request: httpx.Response(200, content=client.get(request.url.path).content)
    )
    tools = _Tools(Api(DEFAULT_URL, transport=transport))
    source = tools.source(slug)
    assert source["content"][MAX_CHARACTERS:] == " [cut: this line has 600,000 characters]\n"
    for facts in (source["license"], tools.evidence(slug)["license"]):
        assert (len(facts["evidence"]), facts["evidenceCount"]) == (MAX_ROWS, 50)
