import os
from pathlib import Path

import pytest

from ..services.containers import IMAGE
from .shim import loopback

SHIM = Path(loopback.__file__).parent


@pytest.fixture
def guarded(tmp_path, monkeypatch):
    """Keeps this process on loopback, and gives the variables that do so for a new interpreter."""
    breach = tmp_path / "breach"
    monkeypatch.setenv("KITARU_TEST_BREACH", str(breach))
    yield {"KITARU_TEST_BREACH": str(breach), "PYTHONPATH": os.pathsep.join([str(SHIM), str(IMAGE)])}
    assert not breach.exists(), breach.read_text()
