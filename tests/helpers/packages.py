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


@pytest.fixture
def forgets_packages():
    yield
    for name in [name for name in sys.modules if name.startswith("best")]:
        del sys.modules[name]
