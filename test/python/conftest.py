"""Fixtures of every end-to-end test."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

import with_vulkan
from tools import BUILD, SIMULATOR

os.environ.update(with_vulkan.environment(Path(sys.prefix) / "vulkan", os.environ))
# For the interpreters that tests start.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(BUILD / "python"), os.environ.get("PYTHONPATH")]))


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """Puts the built tools and this Python on the PATH, and gives each test an empty cache that is not the user's."""
    monkeypatch.setenv("PATH", f"{BUILD / 'bin'}{os.pathsep}{Path(sys.executable).parent}", prepend=os.pathsep)
    with tempfile.TemporaryDirectory() as cache:
        monkeypatch.setenv("XDG_CACHE_HOME", cache)
        yield


@pytest.fixture
def bounded_cuda(simulated_cuda, monkeypatch):
    """The PTX simulator, for programs that compute on their padding."""
    monkeypatch.setenv("LUMINAL_SIMULATOR_PADDING", "1")


@pytest.fixture
def simulated_cuda(monkeypatch):
    """Makes the PTX simulator the device `cuda`. LUMINAL_SIMULATED_GPU picks the card that it plays."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(SIMULATOR.parent), prepend=os.pathsep)
