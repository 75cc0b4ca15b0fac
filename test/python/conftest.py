"""Fixtures of every end-to-end test."""

import os
import tempfile

import pytest

from tools import BUILD


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """Puts the built tools on the PATH, and gives each test an empty cache that is not the user's."""
    monkeypatch.setenv("PATH", f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}")
    with tempfile.TemporaryDirectory() as cache:
        monkeypatch.setenv("XDG_CACHE_HOME", cache)
        yield
