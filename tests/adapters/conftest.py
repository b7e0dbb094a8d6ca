"""The adapters' fast tests use the engine's harness."""

import runpy
from pathlib import Path

import pytest

_ENGINE = runpy.run_path(str(Path(__file__).parents[1] / "engine" / "conftest.py"))


@pytest.fixture
def engine(tmp_path):
    return _ENGINE["Harness"](tmp_path / "execution")


@pytest.fixture
def anyio_backend():
    return "asyncio"
