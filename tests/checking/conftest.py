"""Records with the engine's harness, and rehearses against what it recorded."""

import runpy
from pathlib import Path

import pytest

from kitaru_zenml.engine.checking.verdicts import rehearse

_ENGINE = runpy.run_path(str(Path(__file__).parents[1] / "engine" / "conftest.py"))


class Harness(_ENGINE["Harness"]):
    def rehearse(self, flow, **options):
        return rehearse("checked", self.journal.read(), lambda history: (self.codec, flow), **options)

    def difference(self, flow, **options):
        return self.rehearse(flow, **options).differences[0]

    def reaches(self, flow, **options):
        """The new work at which a flow that passes stops."""
        verdict = self.rehearse(flow, **options)
        assert not verdict.differences, str(verdict.differences[0])
        return sorted({entry.name for entry in verdict.rehearsal.reached})


@pytest.fixture
def engine(tmp_path):
    return Harness(tmp_path / "execution")


@pytest.fixture
def fx():
    return _ENGINE["Effects"]()
