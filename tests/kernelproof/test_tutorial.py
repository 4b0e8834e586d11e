import re
import shlex
import subprocess

from tests.helpers.installation import ROOT

# The test's server cannot count on the default port, so the commands that ask it are told its own.
PRELUDE = """
set -eo pipefail
kernelproof() {{
    case $1 in search|vendor|submit) set -- "$@" --api {url}/api/v1;; esac
    {program} "$@"
}}
"""


def test_the_commands_of_the_tutorial_do_what_it_says(installation):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    script = re.sub(r"(.*)# fails", r"if \1; then exit 1; fi", "".join(blocks))
    installation.serve()
    prelude = PRELUDE.format(
        url=installation.url, program=shlex.join(map(str, installation.program))
    )
    done = subprocess.run(
        ["bash", "-c", prelude + script],
        cwd=installation.folder,
        env=installation.environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    # Ours are vendored and a library's are installed, and either may be the fastest.
    assert re.search(
        r"To ship: rmsnorm-.*(\n  .*)*\n  (kernelproof vendor|pip install) ", done.stdout
    )
    for promised in ("Read as:", "Smallest failing case"):
        assert promised in done.stdout
    *_, verdict, page = done.stdout.splitlines()
    assert re.search(r", (#1 of 1|inconclusive \(.*\)), verified$", verdict)
    assert installation.get(page.removeprefix(installation.url)).is_success
