"""Imports dispatch packages. The CPU takes the name of the GPU that they were written for."""

import importlib
import sys

import pytest

from tests.helpers.contracts import GPU


def import_package(folder, gpu=GPU):
    sys.path.insert(0, str(folder.parent))
    try:
        package = importlib.import_module(folder.name)
    finally:
        sys.path.remove(str(folder.parent))
    package._dispatch.device_name = lambda device: gpu
    return package


@pytest.fixture(name="folder")
def package_folder(tmp_path):
    """A package's folder. Dynamo remembers modules by their names, so no two tests share one."""
    yield tmp_path / f"best_{tmp_path.name}"
    for name in [name for name in sys.modules if name.startswith("best_")]:
        del sys.modules[name]
