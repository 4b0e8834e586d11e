"""Reads git repositories with git itself."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from catalog.errors import InputError

CLONE_TIMEOUT_S = 3600
# No prompt that nobody would answer, and no transport that runs a command from the URL.
ENVIRONMENT = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}


def is_url(location: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+]*://|[\w.-]+@[\w.-]+:", location))


def without_credentials(location: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]*@", "", location)


@contextmanager
def clone(url: str, options: list[str], while_waiting: Callable[[], None]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kernelproof-") as folder:
        target = Path(folder, "clone")
        with _git(["clone", "--quiet", *options, "--", url, str(target)]) as process:
            for _ in range(CLONE_TIMEOUT_S):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                    break
                while_waiting()
            else:
                raise InputError(f"Cloning {without_credentials(url)} took more than an hour.")
        yield target


def git_dir(folder: Path) -> Path | None:
    """Where the history is, if `folder` is the top of a checkout or a bare repository."""
    if (folder / ".git").exists():
        return folder / ".git"
    return folder if (folder / "HEAD").is_file() and (folder / "objects").is_dir() else None


def blobs(directory: Path, max_bytes: int) -> Iterator[bytes | None]:
    """Every file of every commit, once. One larger than `max_bytes` gives None."""
    arguments = [f"--git-dir={directory}", "cat-file", "--batch-all-objects", "--unordered"]
    with _git([*arguments, "--batch"]) as process:
        assert process.stdout is not None
        for header in process.stdout:
            if header.endswith(b" missing\n"):
                continue
            _, kind, size = header.split()
            if int(size) <= max_bytes:
                content: bytes | None = process.stdout.read(int(size))
            else:
                content = None
                for start in range(0, int(size), max_bytes):
                    process.stdout.read(min(max_bytes, int(size) - start))
            process.stdout.read(1)
            if kind == b"blob":
                yield content


@contextmanager
def _git(arguments: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                ["git", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=os.environ | ENVIRONMENT,
            )
        except FileNotFoundError:
            raise InputError("This needs git, which is not on the PATH.") from None
        with process:
            try:
                yield process
            except BaseException:
                process.kill()
                raise
        if process.returncode != 0:
            errors.seek(0)
            message = " ".join(errors.read(2000).decode(errors="replace").split())
            raise InputError(f"git failed: {without_credentials(message)}")
