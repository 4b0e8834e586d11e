"""Makes and finds the Python environments that hold our libraries at their pinned versions."""

import json
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement

from contests.contract import BASELINE_LIBRARY
from contests.folders import SHIPPED_DIR, shipped_libraries
from runner.errors import InputError
from runner.spec import package_key

# Each holds the version of every package in one environment, the indirect ones too.
LOCKS_DIR = SHIPPED_DIR / "environments"
# What the runner and PyTorch's extension builder need, beside the libraries. From Python 3.12,
# vLLM refuses a later setuptools.
RUNNER_PACKAGES = ("numpy", "ninja", "setuptools<81")
# FlagGems pins NumPy 1.26, which has no wheel for a later Python.
PYTHON_VERSIONS = ">=3.11,<3.13"


@dataclass(frozen=True)
class Environment:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def python(self) -> Path:
        return self.folder / "bin/python"

    @property
    def lock(self) -> Path:
        return LOCKS_DIR / f"{self.name}.txt"

    @property
    def _record(self) -> Path:
        return self.folder / "libraries.json"

    def libraries(self) -> list[str]:
        """Return those that were installed here on purpose.

        One that came as another's dependency does not count: vLLM brings an old FlashInfer.
        """
        recorded = json.loads(self._record.read_text()) if self._record.exists() else []
        return [name for name in libraries_of(self.name) if name in recorded]

    def versions(self) -> dict[str, str]:
        """Return the version of each package, by its `package_key`."""
        places = [*map(str, self.folder.glob("lib/*/site-packages"))]
        return {package_key(one.name): one.version for one in metadata.distributions(path=places)}

    def unmet_requirements(self) -> list[str]:
        versions = self.versions()
        return [
            str(wanted)
            for wanted in map(Requirement, requirements_of(self.libraries()))
            if not (found := versions.get(package_key(wanted.name)))
            or not wanted.specifier.contains(found, prereleases=True)
        ]

    def install(self, libraries: Iterable[str]) -> None:
        """Add these libraries, and bring those that it has to their pinned versions."""
        wanted = [*dict.fromkeys([*self.libraries(), *libraries])]
        if not self.python.exists():
            self._uv("venv", "--clear", "--no-project", "--python", PYTHON_VERSIONS, self.folder)
        # A kernel sees the environment read-only, so it could keep no bytecode of its own.
        options = ["--python", self.python, "--compile-bytecode", "--constraint", self.lock.name]
        self._uv("pip", "install", *options, *requirements_of(wanted))
        partial = self._record.with_suffix(".partial")
        partial.write_text(json.dumps(wanted))
        partial.replace(self._record)

    def _uv(self, *arguments: object) -> None:
        if find_spec("uv") is None:
            raise InputError("This needs uv: pip install uv")
        command = [sys.executable, "-m", "uv", *map(str, arguments)]
        # uv splits a constraint's path at spaces, so it runs where the locks are. A worker that
        # is root runs kernels as `nobody`, who has to read these files.
        if subprocess.run(command, cwd=LOCKS_DIR, umask=0o022).returncode != 0:
            raise InputError(f"uv could not make the environment {self.name}. It says why above.")


def environments_in(home: Path) -> list[Environment]:
    """Return each one, whether or not it is made. The first is where PyTorch is measured."""
    libraries = shipped_libraries()
    names = [one.environment for one in (libraries[BASELINE_LIBRARY], *libraries.values())]
    return [Environment(home / "environments" / name) for name in dict.fromkeys(names)]


def made_environments(home: Path) -> list[Environment]:
    return [one for one in environments_in(home) if one.python.exists() and one.libraries()]


def libraries_of(environment: str) -> list[str]:
    return [name for name, one in shipped_libraries().items() if one.environment == environment]


def requirements_of(libraries: Iterable[str]) -> list[str]:
    """Return all that an environment with these libraries is asked to hold."""
    entries = (shipped_libraries()[name] for name in (BASELINE_LIBRARY, *libraries))
    pins = (pin for one in entries for pin in one.requirements)
    return [*dict.fromkeys([*pins, *RUNNER_PACKAGES])]


def install_libraries(home: Path, names: Iterable[str]) -> None:
    """Install these, or else all. PyTorch's own environment is always among those made."""
    known = shipped_libraries()
    if unknown := {*names} - known.keys():
        raise InputError(f"No library is named {min(unknown)!r}. There are: {', '.join(known)}.")
    wanted = [known[name] for name in (BASELINE_LIBRARY, *(names or known))]
    # One library may bring another: vLLM holds DeepGEMM, and FlashAttention-4 needs QuACK.
    packages = {package for one in wanted for package in one.pins}
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    for environment in environments_in(home):
        if own := [n for n in libraries_of(environment.name) if known[n].package in packages]:
            environment.install(own)
